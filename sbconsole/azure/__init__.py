"""The only importer of the Azure SDKs. They are imported on first use, since they load slowly."""
