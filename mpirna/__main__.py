from mpirna.cli.main import run

run()
