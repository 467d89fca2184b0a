package ocsf_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/ocsf"
	"github.com/hooklog/hooklog/schemas/record"
)

func formatAudit(target, verb string) string {
	return fmt.Sprintf(`{"actor":{"type":"user","id":"311"},"action":"%s.%s","target":{"type":%[1]q,"id":"7"}}`, target, verb)
}

var cases = []struct{ eventType, data, expected string }{
	{"link.created", `{"z": 12345678901234567890.10, "a":"\u00e9"}`, `{"type_uid":99,"activity_name":"link.created","time":1789000000250,
		"metadata":{"uid":"e-1","event_code":"link.created","tenant_uid":"42","sequence":9}}`},
	{"push", `[1]`, `{"type_uid":99}`},
	{"audit.event", formatAudit("webhook", "updated"), `{"type_uid":300403,"entity":{"type":"webhook","uid":"7"},"actor":{"user":{"uid":"311"}}}`},
	{"audit.event", formatAudit("delivery", "retried"), `{"type_uid":300499,"activity_name":"delivery.retried"}`},
	{"audit.event", formatAudit("api_key", "created"), `{"type_uid":300101,"user":{"uid":"7"}}`},
	{"audit.event", formatAudit("operator_key", "revoked"), `{"type_uid":300106}`},
	{"audit.event", formatAudit("staff_session", "created"), `{"type_uid":300201,"user":{"uid":"311"}}`},
	{"audit.event", formatAudit("session", "revoked"), `{"type_uid":300202}`},
	{"audit.event", `{"actor":311,"action":"deleted","target":"link:7"}`, `{"type_uid":300404,"entity":{"uid":"link:7"},"actor":{"user":{"uid":"311"}}}`},
	{"audit.event", `{"actor":[],"action":{},"target":null}`, `{"type_uid":99}`},
	{"audit.event", `{"action":"session.created","target":{"type":"session","id":1}}`, `{"type_uid":300401}`},
	{"member.invited", `{"user_id":5,"role":"editor"}`, `{"type_uid":300699,"user":{"uid":"5"},"group":{"uid":"42"}}`},
	{"member.removed", `{"user_id":"u5"}`, `{"type_uid":300604,"user":{"uid":"u5"}}`},
	{"member.role_changed", `{"user_id":5,"new_role":"admin","changed_by_user_id":6}`, `{"type_uid":300501,"privileges":["admin"],"actor":{"user":{"uid":"6"}}}`},
	{"member.role_changed", `{}`, `{"type_uid":300699}`},
}

func encodeEvent(eventType, data string) []byte {
	at := time.UnixMilli(1789000000250)
	return ocsf.AppendEvent(nil, &record.Event{Event: domain.Event{ID: "e-1", Workspace: 42, Type: eventType, Time: at, Data: []byte(data)}, At: at, Sequence: 9})
}

func TestEventsMapToTheirClassesAndKeepTheirData(t *testing.T) {
	for _, c := range cases {
		encoded := string(encodeEvent(c.eventType, c.data))
		assert.JSONSubset(t, encoded, c.expected)
		decoded := assert.DecodeJSON[struct {
			Unmapped struct{ Data json.RawMessage }
		}](t, encoded)
		assert.Equal(t, string(decoded.Unmapped.Data), c.data)
	}
}

func TestEventsConformToThePublishedSchema(t *testing.T) {
	environment := os.Getenv("HOOKLOG_TEST_OCSF")
	if testing.Short() || environment == "" && os.Getenv("CI") != "true" {
		t.Skip("needs HOOKLOG_TEST_OCSF, and no -short; see .ci/destinations")
	}
	var lines bytes.Buffer
	for _, c := range cases {
		fmt.Fprintf(&lines, "%s\n", encodeEvent(c.eventType, c.data))
	}
	validator := exec.CommandContext(t.Context(), environment+"/bin/python", "testdata/validate.py")
	validator.Stdin = &lines
	output, _ := validator.CombinedOutput() // the output names any failure
	assert.Equal(t, strings.TrimSpace(string(output)), fmt.Sprint(len(cases), " valid"))
}
