"""Every figure of a page, as plain JSON values. Charts and templates only format what is here."""
