package domain

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Plan caps a workspace's endpoints. The empty plan has the system's limit.
type Plan string

// MaxEndpoints is the most that any workspace may have.
const MaxEndpoints = 1000

var plans = []struct {
	name Plan
	cap  int
}{{"free", 0}, {"pro", 5}, {"agency", 25}, {"enterprise", 100}, {"", MaxEndpoints}}

// Workspace is one tenant.
type Workspace struct {
	ID      WorkspaceID `json:"id"`
	Key     string      `json:"key,omitempty"`
	Name    string      `json:"name"`
	Profile Profile     `json:"profile"`
	Plan    Plan        `json:"plan,omitempty"`
	// MaxEndpoints, when set, replaces the plan's number.
	MaxEndpoints   *int      `json:"max_endpoints,omitempty"`
	ValidateEvents bool      `json:"validate_events,omitempty"`
	CreatedAt      time.Time `json:"created_at"`
	// UpdatedAt is zero until the first change.
	UpdatedAt time.Time `json:"updated_at,omitzero"`
	// ExternalID is an alias like Key, but cannot be changed.
	ExternalID string            `json:"external_id,omitempty"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	// ThrottleRate is only stored, for Svix's API.
	ThrottleRate int `json:"throttle_rate,omitempty"`
	// Deleted workspaces keep a record so that their id is never reused.
	Deleted bool `json:"deleted,omitempty"`
}

// WorkspaceName reserves an id, and the text key that aliases it, across
// all partitions.
type WorkspaceName struct {
	Key        string      `json:"key"`
	Workspace  WorkspaceID `json:"workspace"`
	ReservedAt time.Time   `json:"reserved_at"`
}

// Validate checks the fields that callers choose.
func (w *Workspace) Validate() error {
	switch {
	case w.ID < 0 || w.ID > MaxID:
		return InvalidField("id", "must be a positive integer up to %d; leave it out to have one chosen", MaxID)
	case getPlanCap(w.Plan) < 0:
		return InvalidField("plan", "must be free, pro, agency or enterprise, or empty for none")
	case w.MaxEndpoints != nil && (*w.MaxEndpoints < 0 || *w.MaxEndpoints > MaxEndpoints):
		return InvalidField("max_endpoints", "must be from 0 to %d", MaxEndpoints)
	case w.Key != "" && !validKey(w.Key):
		return InvalidField("key", keyRule)
	case w.ExternalID != "" && !validKey(w.ExternalID):
		return InvalidField("external_id", keyRule)
	case w.ThrottleRate < 0:
		return InvalidField("throttle_rate", "must not be negative")
	}
	return cmp.Or(w.Profile.Validate(), CheckName("name", w.Name), checkMetadata(w.Metadata))
}

// HasAlias reports whether name is the workspace's Key or ExternalID.
func (w *Workspace) HasAlias(name string) bool {
	return name != "" && (name == w.Key || name == w.ExternalID)
}

// GetUpdatedAt returns CreatedAt for a workspace that has not changed.
func (w *Workspace) GetUpdatedAt() time.Time { return cmp.Or(w.UpdatedAt, w.CreatedAt) }

const keyRule = "must be up to 256 letters, digits and _ - . : @, with at least one letter"

// validKey requires a letter so that a key can never be taken for an id.
func validKey(key string) bool {
	letter := func(r rune) bool { return r < utf8.RuneSelf && unicode.IsLetter(r) }
	other := func(r rune) bool { return !letter(r) && !strings.ContainsRune("0123456789_-.:@", r) }
	return len(key) <= MaxUIDLength && strings.ContainsFunc(key, letter) && !strings.ContainsFunc(key, other)
}

// MaxTextLength bounds names and descriptions, in characters.
const MaxTextLength = 255

// CheckName checks a required display name.
func CheckName(field, name string) error {
	if strings.TrimSpace(name) == "" {
		return InvalidField(field, "is required")
	}
	return checkText(field, name)
}

func checkText(field, text string) error {
	if n := utf8.RuneCountInString(text); n > MaxTextLength {
		return InvalidField(field, "has %d characters; shorten it to %d", n, MaxTextLength)
	}
	return nil
}

func getPlanCap(plan Plan) int {
	for _, p := range plans {
		if p.name == plan {
			return p.cap
		}
	}
	return -1
}

// Cap is how many endpoints may be enabled at once.
func (w *Workspace) Cap() int {
	if w.MaxEndpoints != nil {
		return *w.MaxEndpoints
	}
	return getPlanCap(w.Plan)
}

// CheckCapacity rejects one more enabled endpoint past the cap, naming the plan
// that would allow it.
func (w *Workspace) CheckCapacity(endpoints []*Endpoint) error {
	enabled := countEnabled(endpoints)
	if enabled < w.Cap() {
		return nil
	}
	limit, remedy := "this workspace", "ask the operator to raise max_endpoints"
	if w.MaxEndpoints == nil && w.Plan != "" {
		limit = fmt.Sprintf("the %s plan", w.Plan)
		for _, p := range plans {
			if p.cap > enabled && p.name != "" {
				remedy = fmt.Sprintf("upgrade to the %s plan, which allows %d", p.name, p.cap)
				break
			}
		}
	}
	if enabled >= MaxEndpoints {
		remedy = "delete one first"
	}
	return NewError(Forbidden, "%s allows %d endpoints; %s", limit, w.Cap(), remedy)
}

func countEnabled(endpoints []*Endpoint) (n int) {
	for _, e := range endpoints {
		if e.Enabled() {
			n++
		}
	}
	return n
}

// ApplyCap returns the endpoints that change when the workspace's cap has
// moved from oldCap. They are given oldest first.
func (w *Workspace) ApplyCap(oldCap int, endpoints []*Endpoint) (changed []Endpoint) {
	capacity := w.Cap() - countEnabled(endpoints)
	for i := len(endpoints) - 1; i >= 0 && capacity < 0; i-- {
		if e := *endpoints[i]; e.Enabled() {
			e.Disable(ByPlan)
			changed, capacity = append(changed, e), capacity+1
		}
	}
	for i := 0; i < len(endpoints) && capacity > 0 && w.Cap() > oldCap; i++ {
		e := *endpoints[i]
		if e.Deleted() || e.Status != Disabled || (e.DisabledBy != ByPlan && !w.Profile.Rules().UpgradeEnablesAll) {
			continue
		}
		e.reenable()
		changed, capacity = append(changed, e), capacity-1
	}
	return changed
}
