"""HTTP, to a relay and to other servers. The only package that knows httpx, and where its errors become ours."""
