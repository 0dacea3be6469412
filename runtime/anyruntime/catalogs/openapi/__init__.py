"""Drafts a catalog from an OpenAPI 3 or Swagger 2 document."""

from anyruntime.catalogs.openapi.drafting import CatalogDraft, draft_catalog

__all__ = ["CatalogDraft", "draft_catalog"]
