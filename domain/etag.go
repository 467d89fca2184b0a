package domain

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
)

// ETag identifies the endpoint's settings. Tests, deliveries and key rotation leave it unchanged.
func (e *Endpoint) ETag() string {
	return hashETag(fmt.Appendf(nil, "%d %s %t", e.UpdatedAt.UnixMilli(), e.Status, e.Deleted()))
}

// ETag identifies the workspace's settings.
func (w *Workspace) ETag() string {
	settings, _ := json.Marshal(w) // it holds only strings, numbers and a valid time
	return hashETag(settings)
}

func hashETag(state []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(state)) }

// IfMatch is the value of an If-Match header: entity tags, *, or "" for no precondition.
type IfMatch string

// Check returns a PreconditionFailed error unless etag satisfies m. A weak
// tag matches too, since a proxy that compresses responses weakens their tags.
func (m IfMatch) Check(etag string) error {
	if m == "" {
		return nil
	}
	for tag := range strings.SplitSeq(string(m), ",") {
		if tag = strings.TrimPrefix(strings.TrimSpace(tag), "W/"); tag == "*" || strings.Trim(tag, `"`) == etag {
			return nil
		}
	}
	return NewError(PreconditionFailed, "it has changed since the etag in If-Match was read, so nothing was changed; read it again")
}
