pytest_plugins = ["plumbench.plugin"]
