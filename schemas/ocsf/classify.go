package ocsf

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// maxAttributeBytes keeps copies of a producer's values from multiplying an event's size.
const maxAttributeBytes = 512

// text is a producer's string or number. Any other value reads as empty.
type text string

func (t *text) UnmarshalJSON(b []byte) error {
	var value api.Text
	if len(b) <= maxAttributeBytes && json.Unmarshal(b, &value) == nil {
		*t = text(value)
	}
	return nil
}

// reference is an audit event's actor or target: an object, or just its id.
type reference struct{ Type, ID, Name text }

func (r *reference) UnmarshalJSON(b []byte) error {
	type members reference
	if json.Unmarshal(b, (*members)(r)) != nil {
		return r.ID.UnmarshalJSON(b)
	}
	return nil
}

// toUser returns the zero value if r identifies nobody.
func (r reference) toUser() object { return object{UID: string(r.ID), Name: string(r.Name)} }

// classify falls back on the base event if data lacks an attribute that the class requires.
func classify(e *domain.Event) (class, activity, attributes) {
	switch {
	case e.Type == domain.TypeAudit:
		return classifyAudit(e)
	case strings.HasPrefix(e.Type, "member."):
		return classifyMember(e)
	}
	return baseEvent, activity{id: activityOther}, attributes{}
}

var entityActivities = map[string]activity{
	"created": {1, "Create"}, "updated": {3, "Update"}, "saved": {3, "Update"}, "deleted": {4, "Delete"}, "erased": {4, "Delete"},
	"disabled": {9, "Disable"}, "paused": {12, "Suspend"}, "resumed": {13, "Resume"},
}

func classifyAudit(e *domain.Event) (class, activity, attributes) {
	var data struct {
		Actor, Target reference
		Action        text
	}
	_ = json.Unmarshal(e.Data, &data) // data that is not an object leaves the members empty
	_, verb, _ := strings.CutLast("."+string(data.Action), ".")
	a := attributes{Actor: actor{data.Actor.toUser()}}
	kind, isLifecycle := domain.CredentialKind(data.Target.Type), verb == "created" || verb == "revoked"
	switch {
	case data.Target.toUser() == object{}:
		return baseEvent, activity{activityOther, string(data.Action)}, attributes{}
	case isLifecycle && (kind == domain.Session || kind == domain.StaffSession) && a.Actor != actor{}:
		a.User, a.Service = a.Actor.User, object{Name: productName}
		if verb == "created" {
			return authentication, activity{1, "Logon"}, a
		}
		return authentication, activity{2, "Logoff"}, a
	case isLifecycle && (kind == domain.WorkspaceKey || kind == domain.OperatorKey):
		a.User = data.Target.toUser()
		if a.User.TypeID = userTypeService; verb == "created" {
			return accountChange, activity{1, "Create"}, a
		}
		return accountChange, activity{6, "Delete"}, a
	}
	a.Entity = object{UID: string(data.Target.ID), Name: string(data.Target.Name), Type: string(data.Target.Type)}
	return entityManagement, cmp.Or(entityActivities[verb], activity{activityOther, string(data.Action)}), a
}

func classifyMember(e *domain.Event) (class, activity, attributes) {
	var data struct {
		User      text `json:"user_id"`
		NewRole   text `json:"new_role"`
		ChangedBy text `json:"changed_by_user_id"`
	}
	_ = json.Unmarshal(e.Data, &data) // data that is not an object leaves the members empty
	a := attributes{User: object{UID: string(data.User)}, Actor: actor{object{UID: string(data.ChangedBy)}}}
	if e.Type == domain.TypeMemberRoleChanged && data.User != "" && data.NewRole != "" {
		a.Privileges = []string{string(data.NewRole)}
		return userAccess, activity{1, "Assign Privileges"}, a
	}
	a.Group = object{UID: e.Workspace.String(), Name: e.WorkspaceAlias, Type: "workspace"}
	if e.Type == domain.TypeMemberRemoved {
		return groupManagement, activity{4, "Remove User"}, a
	}
	return groupManagement, activity{id: activityOther}, a
}
