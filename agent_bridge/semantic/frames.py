"""What passes between the embedding process and its callers, over `system.channel`.

A caller's first frame is HELLO. Each frame gets one answer, which is RESULT or ERROR. A vector is the little-endian
16-bit floats of a direction of length 1, so the product of two vectors is their cosine.
"""

# This is part of the name of the process's folder, so callers of another version get a process of their own.
VERSION = "1"

# These are a caller's, with what follows the kind and what the result is.
HELLO = "hello"  # the most seconds to wait, and whether to wait for a download. The model's id.
EMBED = "embed"  # texts. A vector for each.
COMPARE = "compare"  # a text, and candidates. The cosine of each candidate with the text.
NEAREST = "nearest"  # the arguments of `VectorFiles.nearest`. Items, the nearest first.
MEASURE = "measure"  # a vector, and candidates' vectors. The fields of a `client.Nearness` for each candidate.

# These are the process's.
RESULT = "result"  # the result
ERROR = "error"  # a code, a cause and a fix
