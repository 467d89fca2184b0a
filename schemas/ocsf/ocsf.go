// Package ocsf encodes events in the Open Cybersecurity Schema Framework.
package ocsf

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/hooklog/hooklog/schemas/record"
)

// Version is the schema version that events conform to.
const Version = "1.8.0"

const (
	productName           = "Hooklog"
	severityInformational = 1
	// activityOther is every class's activity for what it has no name for.
	activityOther = 99
	// userTypeService is the type_id of a user that is a key.
	userTypeService = 4
)

type class struct {
	uid  int
	name string
}

var (
	baseEvent        = class{0, "Base Event"}
	accountChange    = class{3001, "Account Change"}
	authentication   = class{3002, "Authentication"}
	entityManagement = class{3004, "Entity Management"}
	userAccess       = class{3005, "User Access Management"}
	groupManagement  = class{3006, "Group Management"}
)

type activity struct {
	id   int
	name string
}

// object has the attributes that OCSF's user, group, entity, service and product share.
type object struct {
	UID    string `json:"uid,omitempty"`
	Name   string `json:"name,omitempty"`
	Type   string `json:"type,omitempty"`
	TypeID int    `json:"type_id,omitzero"`
}

type actor struct {
	User object `json:"user,omitzero"`
}

// attributes are those that depend on the class.
type attributes struct {
	Actor      actor    `json:"actor,omitzero"`
	User       object   `json:"user,omitzero"`
	Group      object   `json:"group,omitzero"`
	Entity     object   `json:"entity,omitzero"`
	Service    object   `json:"service,omitzero"`
	Privileges []string `json:"privileges,omitempty"`
}

type metadata struct {
	Version    string `json:"version"`
	Product    object `json:"product"`
	UID        string `json:"uid"`
	EventCode  string `json:"event_code"`
	TenantUID  string `json:"tenant_uid"`
	Sequence   int64  `json:"sequence,omitzero"`
	LoggedTime int64  `json:"logged_time,omitzero"`
}

type event struct {
	CategoryUID  int      `json:"category_uid"`
	ClassUID     int      `json:"class_uid"`
	ClassName    string   `json:"class_name"`
	ActivityID   int      `json:"activity_id"`
	ActivityName string   `json:"activity_name"`
	TypeUID      int      `json:"type_uid"`
	SeverityID   int      `json:"severity_id"`
	Time         int64    `json:"time"`
	Metadata     metadata `json:"metadata"`
	attributes
}

// AppendEvent appends e as an OCSF event. Its data is kept byte for byte in unmapped.data.
func AppendEvent(b []byte, e *record.Event) []byte {
	class, activity, attributes := classify(&e.Event)
	encoded := event{
		CategoryUID: class.uid / 1000, ClassUID: class.uid, ClassName: class.name,
		ActivityID: activity.id, ActivityName: cmp.Or(activity.name, e.Type), TypeUID: 100*class.uid + activity.id,
		SeverityID: severityInformational, Time: e.Time.UnixMilli(), attributes: attributes,
		Metadata: metadata{
			Version: Version, Product: object{Name: productName}, UID: e.ID, EventCode: e.Type,
			TenantUID: e.Workspace.String(), Sequence: e.Sequence, LoggedTime: max(e.At.UnixMilli(), 0),
		},
	}
	header, _ := json.Marshal(&encoded, jsontext.AllowInvalidUTF8(true)) // strings and integers always encode
	b = append(append(b, header[:len(header)-1]...), `,"unmapped":{"data":`...)
	return append(append(b, e.Data...), "}}"...)
}
