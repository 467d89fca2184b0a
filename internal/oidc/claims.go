package oidc

import (
	"encoding/json"
	"encoding/json/jsontext"
	"strings"
)

// claims is the payload of an ID token, or an object within it.
type claims map[string]jsontext.Value

// getValues returns a claim's scalar, or the scalars of its array, as text.
// A name with dots is a path, unless a claim has exactly that name, as those named by a URL do.
func (c claims) getValues(name string) (values []string) {
	claim, found := c[name]
	if !found {
		var nested claims
		if parent, child, isPath := strings.Cut(name, "."); isPath && json.Unmarshal(c[parent], &nested) == nil {
			return nested.getValues(child)
		}
		return nil
	}
	var items []jsontext.Value
	if json.Unmarshal(claim, &items) != nil {
		items = []jsontext.Value{claim}
	}
	for _, item := range items {
		var text string
		if json.Unmarshal(item, &text) != nil {
			text = string(item)
		}
		values = append(values, text)
	}
	return values
}
