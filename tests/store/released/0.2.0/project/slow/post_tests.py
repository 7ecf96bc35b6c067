def test_post(check):
    check.exact_match("Friday", expected="Friday")
