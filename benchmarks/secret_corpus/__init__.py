"""A held-out corpus that measures the secret guard: files that leak a credential, and ordinary files that do not.

The leak cases and the generated files are model-written and model-labelled. The real files belong to their packages'
authors. Tuning the guard on this corpus ends its value as a held-out measurement.
"""
