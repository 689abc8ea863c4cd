package api

import (
	"encoding/json"

	"github.com/danielgtaylor/huma/v2"
)

// Document returns an API's OpenAPI document. It changes the API's schemas, so
// call it on one that serves no requests.
func Document(api huma.API) ([]byte, error) {
	for _, schema := range api.OpenAPI().Components.Schemas.Map() {
		neverNull(schema)
	}
	data, err := json.MarshalIndent(api.OpenAPI(), "", "  ")
	return append(data, '\n'), err
}

// neverNull corrects huma, which supposes that an empty list is written as null.
func neverNull(schema *huma.Schema) {
	if schema.Type == huma.TypeArray && schema.Items != nil {
		schema.Nullable = false
		neverNull(schema.Items)
	}
	for _, property := range schema.Properties {
		neverNull(property)
	}
}
