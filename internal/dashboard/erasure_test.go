package dashboard_test

import (
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
)

func TestSearchingAndErasingByAMember(t *testing.T) {
	s := testutil.StartServer(t)
	w := s.CreateWorkspace("")
	id := s.Publish(w, "link.created", `{"id":1,"invoice_id":1234}`)
	u := signInWithToken(s, s.Token)
	u.get("/w/1/events?q=1234").expect(200, "as its id or data.id", "data.NAME=VALUE")
	u.get("/w/1/events?q=data.invoice_id%3D1234").expect(200, id)

	u.post("/operator/erasure", nil, "filter", "data.invoice_id ==").expect(422, "Syntax error")
	form := u.post("/operator/erasure", nil, "filter", "data.invoice_id == 1234").expect(200, "would erase", "1 event").form("confirm")
	s.ExpectJSON(200, "GET", w+"/events/"+id, "", `{"erased":false}`)
	u.post("/operator/erasure", form).expect(303)
	u.get("/operator/erasure").expect(200, "Erased 1 event")
	u.get("/w/1/events?q=data.invoice_id%3D1234").expect(200, "No event has data.invoice_id=").expectAbsent(id)
}
