"""The dashboard in headless Chromium, with one file for each view."""
