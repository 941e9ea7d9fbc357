from randomnet.cli.main import run

run()
