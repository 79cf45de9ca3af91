"""The workbench: the server behind the pages on which a cohort is reviewed and signed off."""
