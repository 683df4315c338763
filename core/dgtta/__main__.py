from dgtta.cli import run

run()
