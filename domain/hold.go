package domain

import "time"

// Hold is the operator's stop on sending. Held deliveries wait and use no attempts.
type Hold struct {
	All   bool      `json:"all,omitempty"`
	Types []string  `json:"types,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

// Covers reports whether deliveries of this type are held. A nil Hold covers nothing.
func (h *Hold) Covers(eventType string) bool {
	return h != nil && (h.All || MatchesAny(h.Types, eventType))
}
