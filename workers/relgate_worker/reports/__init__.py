"""Reading what a job left behind: test reports, test listings and sanitizer output."""
