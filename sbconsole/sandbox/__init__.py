"""A local stand-in for Azure Service Bus, faithful above all where Azure is unkind."""
