package domain

import (
	"slices"
	"time"
)

// maxFormerURLs bounds an endpoint's FormerURLs.
const maxFormerURLs = 10

// FormerURL is a masked URL that an endpoint had before Until. URL is empty if it is no longer known.
type FormerURL struct {
	URL   string    `json:"url"`
	Until time.Time `json:"until"`
}

// RecordURLChange notes that the endpoint left the masked formerURL at now, and
// drops the last test, which says nothing about the new URL.
func (e *Endpoint) RecordURLChange(formerURL string, now time.Time) {
	e.LastTest = nil
	e.FormerURLs = append(slices.Clone(e.FormerURLs), FormerURL{formerURL, now})
	if len(e.FormerURLs) > maxFormerURLs {
		e.FormerURLs = e.FormerURLs[1:]
		e.FormerURLs[0].URL = ""
	}
}

// GetURLAt returns the masked URL that the endpoint had at t, or "" if that is no longer known.
func (e *Endpoint) GetURLAt(t time.Time) string {
	for _, former := range e.FormerURLs {
		if t.Before(former.Until) {
			return former.URL
		}
	}
	return e.URL
}
