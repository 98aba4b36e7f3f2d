"""A terminal console for Azure Service Bus. Only `sbconsole.plugin` is a public API."""
