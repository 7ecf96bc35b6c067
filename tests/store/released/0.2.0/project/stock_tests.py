def test_stock(check):
    check.exact_match("Four", expected="Four")
