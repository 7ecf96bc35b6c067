"""The local web page on which people label cases. Only `evenhand label` starts it, so its messages name flags."""
