"""The audit job, which measures judges against people's labels and recommends how to use them."""
