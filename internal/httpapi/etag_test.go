package httpapi_test

import (
	"strconv"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestIfMatchGuardsChanges(t *testing.T) {
	s, receiver := testutil.StartServer(t), testutil.NewReceiver(t)
	workspace := s.CreateWorkspace("")
	hook, created := s.CreateWebhook(workspace, receiver.URL, "")
	s.Expect(200, "POST", hook+"/test", "")
	assert.Equal(t, s.Do("GET", hook, "").Header.Get("ETag"), strconv.Quote(created.ETag), "the tag after a test")

	typed := assert.Must(client.New(client.Config{URL: s.URL, Token: s.Token})).Workspace("1").Webhook(created.ID)
	for _, expected := range []int{0, 412} {
		_, err := typed.IfMatch(created.ETag).Update(t.Context(), api.WebhookChange{Description: api.Set("typed")})
		assert.Equal(t, client.Status(err), expected)
	}

	for _, c := range []struct{ path, member string }{{hook, "description"}, {workspace, "name"}} {
		change := func(value string) string { return `{"` + c.member + `":"` + value + `"}` }
		stale := s.Do("GET", c.path, "").Header.Get("ETag")
		changed := s.Do("PATCH", c.path, change("first"), "If-Match", `"other", W/`+stale)
		assert.Equal(t, changed.Status, 200)
		assert.Equal(t, s.Do("PATCH", c.path, change("second"), "If-Match", stale).Status, 412)
		assert.Equal(t, s.Do("DELETE", c.path, "", "If-Match", stale).Status, 412)
		s.ExpectJSON(200, "GET", c.path, "", change("first"))
		assert.Equal(t, s.Do("PATCH", c.path, change("third"), "If-Match", changed.Header.Get("ETag")).Status, 200)
		assert.Equal(t, s.Do("DELETE", c.path, "", "If-Match", "*").Status, 204)
	}
}

func TestAnEditedMaskIsRejected(t *testing.T) {
	s, receiver := testutil.StartServer(t), testutil.NewReceiver(t)
	workspace := s.CreateWorkspace("")
	grant := func(secret string) string {
		return `"oauth2":{"token_url":"` + receiver.URL + `","client_id":"id","client_secret":"` + secret + `"}`
	}
	signed, _ := s.CreateWebhook(workspace, receiver.URL, `"headers":{"X-Key":"stored"},`+grant("stored"))
	sink, _ := s.CreateWebhook(workspace, receiver.URL, `"kind":"splunk","status":"paused","config":{"token":"stored"}`)
	for _, edited := range []string{"****x", "x****", "**x**", "***"} {
		s.ExpectJSON(422, "PATCH", signed, `{"headers":{"X-Key":"`+edited+`"}}`, `{"field":"headers.X-Key"}`)
		s.ExpectJSON(422, "PATCH", signed, "{"+grant(edited)+"}", `{"field":"oauth2.client_secret"}`)
		s.ExpectJSON(422, "PATCH", sink, `{"config":{"token":"`+edited+`"}}`, `{"field":"config.token"}`)
	}
}
