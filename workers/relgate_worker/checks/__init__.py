"""The artifact-structure check, and the rule settings that all checks share."""
