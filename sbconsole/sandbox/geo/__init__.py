"""The two ways in which Azure spans regions: Geo-DR aliases, and Geo-Replication."""
