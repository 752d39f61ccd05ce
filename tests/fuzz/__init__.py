"""Coverage-guided fuzzing of the parsers and the secret guard, with atheris. Run: python -m tests.fuzz --help"""
