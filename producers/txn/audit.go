package txn

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hooklog/hooklog/domain"
)

// Actor is who asked for a change.
type Actor struct {
	Type   string `json:"type"`
	ID     string `json:"id"`
	Name   string `json:"name,omitempty"`
	UserID string `json:"user_id,omitempty"`
}

// System is the actor of what Hooklog does by itself.
var System = Actor{Type: "system", ID: "hooklog"}

// ActorOf names the holder of a credential.
func ActorOf(c *domain.Credential) Actor {
	switch c.Kind {
	case domain.AdminToken:
		return Actor{Type: string(c.Kind), ID: "admin"}
	case domain.StaffSession:
		return Actor{Type: "staff", ID: c.UserID, Name: c.Name}
	case domain.Session:
		return Actor{Type: "user", ID: c.UserID}
	}
	return Actor{Type: string(c.Kind), ID: fmt.Sprint(c.ID), Name: c.Name, UserID: c.UserID}
}

// Target is what a change was made to.
type Target struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

// Changes gives the old and new value of each field that differs.
type Changes map[string]Change

// Change is one field's old and new value.
type Change struct {
	From json.RawMessage `json:"from"`
	To   json.RawMessage `json:"to"`
}

type auditEntry struct {
	Actor   Actor   `json:"actor"`
	Action  string  `json:"action"`
	Target  Target  `json:"target"`
	Changes Changes `json:"changes,omitempty"`
}

// Audit records a change as an audit.event. Its action is the target's type,
// a dot and verb: "webhook.paused".
func (tx *Tx) Audit(ws domain.WorkspaceID, actor Actor, target Target, verb string, changes Changes) {
	if actor == System && tx.Workspace(ws).IsWhiteLabel() {
		actor.ID = actor.Type
	}
	Emit(tx, ws, domain.TypeAudit, auditEntry{actor, target.Type + "." + verb, target, changes})
}

// Diff compares the JSON of two values, which must hold no secret. before is
// nil for something new.
func Diff[T any](tx *Tx, before, after *T) Changes {
	members := func(v *T) (m map[string]json.RawMessage) {
		b, err := json.Marshal(v)
		tx.err = errors.Join(tx.err, err, json.Unmarshal(b, &m))
		return m
	}
	from, to, changes := members(before), members(after), Changes{}
	for _, side := range []map[string]json.RawMessage{from, to} {
		for name := range side {
			if !bytes.Equal(from[name], to[name]) {
				changes[name] = Change{from[name], to[name]}
			}
		}
	}
	return changes
}
