def test_adaline_on_xor_shows_its_errors_its_shortened_rate_and_its_mistakes(run, name):
    xor = "x1,x2,y\n1,1,-1\n1,-1,1\n-1,1,1\n-1,-1,-1\n"
    options = ["--rule", "adaline", "--task", "binary", "--param", "learning_rate=1", "--trace"]
    result = run("fit", name, "-", *options, stdin=xor)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[:2] == [
        "epoch x1 x2 target net output error rate w(x1) w(x2) bias",
        "1 1 1 -1 0 1 -1 0.333333 -0.333333 -0.333333 -0.333333",
    ]
    assert "was shortened" in result.stderr
    assert lines[-1].startswith("Settled after")
    assert lines[-1].endswith("rows wrong.")
