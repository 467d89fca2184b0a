package features

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestCustomHeadersAndBasicAuth(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		const password = "pass:wörd 123"
		hook, _ := b.CreateWebhook(w, urlA, `"headers":{"X-Api-Key":"`+token+`"},"basic_auth":{"username":"ada","password":"`+password+`"}`)
		b.SetResponder(func(r testutil.Request) domain.Response { return newResponse(200, fmt.Sprint(r.Header)) })
		b.ExpectJSON(200, "PATCH", hook, `{"headers":{"X-Api-Key":"****","X-Team":"growth"}}`, `{"headers":{"X-Api-Key":"****"},"basic_auth":{"password":"****"}}`)
		b.Rebuild()
		publish(b.Client, w, "link.created", "e")
		time.Sleep(time.Second)
		sent := b.Requests()[0].Header
		user, given, _ := (&http.Request{Header: sent}).BasicAuth()
		assert.Equal(t, []string{user, given, sent.Get("X-Api-Key"), sent.Get("X-Team")}, []string{"ada", password, token, "growth"}, "sent")
		assert.True(t, sent.Get("X-Elido-Signature") != "", "unsigned: %v", sent)
		assertNoSecrets(t, "the API or the log", captureResponses(b.Client, hook)+dumpLog(t, b.Node), token, password, strings.TrimPrefix(sent.Get("Authorization"), "Basic "))

		b.Expect(422, "PATCH", hook, `{"url":"`+urlB+`"}`, "again")
		b.Expect(422, "PATCH", hook, `{"headers":{"Authorization":"mine"}}`, "headers.Authorization")
		b.Expect(200, "PATCH", hook, `{"url":"`+urlB+`","headers":null,"basic_auth":null}`)
		b.Expect(200, "POST", hook+"/test", "")
		assertNoSecrets(t, "a request to the new host", fmt.Sprint(filterByURI(b.Requests(), urlB)[0].Header), token, "Authorization")
	})
}

const clientSecret = "client+secret/0123456789"

func oauth2Members(tokenURL string) string {
	return fmt.Sprintf(`"oauth2":{"token_url":%q,"client_id":"hook log","client_secret":%q,"scope":"a b"}`, tokenURL, clientSecret)
}

// parseCredentials returns those of a token request, from its header or else from its form.
func parseCredentials(r testutil.Request, inForm bool) (id, secret string) {
	if form, _ := url.ParseQuery(r.Body); form.Get("grant_type") != "client_credentials" || form.Get("scope") != "a b" {
		return "", ""
	} else if inForm {
		return form.Get("client_id"), form.Get("client_secret")
	}
	id, secret, _ = (&http.Request{Header: r.Header}).BasicAuth()
	id, _ = url.QueryUnescape(id)
	secret, _ = url.QueryUnescape(secret)
	return id, secret
}

func TestOAuth2(t *testing.T) {
	for _, inForm := range []bool{false, true} {
		runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
			hook, _ := b.CreateWebhook(w, urlA, oauth2Members(urlB)+`,"retry_schedule":[5]`)
			var issued, revoked atomic.Int64
			var down atomic.Bool
			b.SetResponder(func(r testutil.Request) domain.Response {
				switch id, secret := parseCredentials(r, inForm); {
				case r.URI == urlA && (r.Header.Get("Authorization") != fmt.Sprint("Bearer ", token, issued.Load()) || issued.Load() == revoked.Load()):
					return newResponse(401, fmt.Sprint(r.Header))
				case r.URI == urlA:
					return newResponse(200, fmt.Sprint(r.Header))
				case down.Load():
					return newResponse(503, "")
				case id != "hook log" || secret != clientSecret:
					return newResponse(401, `{"error":"invalid_client"}`)
				}
				return newResponse(200, fmt.Sprintf(`{"access_token":"%s%d","token_type":"Bearer","expires_in":600}`, token, issued.Add(1)))
			})
			// send returns the tokens issued so far, and what came of the last event.
			send := func(ids ...string) string {
				publish(b.Client, w, "link.created", ids...)
				time.Sleep(time.Minute)
				d := b.ListDeliveries(hook, "")[0]
				return fmt.Sprint(issued.Load(), " tokens, ", d.Status, " in ", d.Attempts)
			}
			assert.Equal(t, send(generateIDs("e", 20)...), "1 tokens, delivered in 1", "one token serves many")
			time.Sleep(9 * time.Minute)
			assert.Equal(t, send("expired"), "2 tokens, delivered in 1", "it is renewed in time")
			revoked.Store(2)
			assert.Equal(t, send("revoked"), "3 tokens, delivered in 2", "a refused one is replaced")
			b.Rebuild()
			assert.Equal(t, send("rebuilt"), "4 tokens, delivered in 1", "after a rebuild")
			down.Store(true)
			time.Sleep(10 * time.Minute)
			assert.Equal(t, send("down"), "4 tokens, failed in 2", "without a token")
			assert.Equal(t, *b.ListDeliveries(hook, "")[0].LastError, "no OAuth2 token: the token server answered 503", "why")
			assertNoSecrets(t, "the receiver", fmt.Sprint(listReceivedIDs(b, urlA)), "down")
			assertNoSecrets(t, "the API or the log", captureResponses(b.Client, hook)+dumpLog(t, b.Node), token, clientSecret)
			b.Expect(422, "PATCH", hook, "{"+strings.Replace(oauth2Members(urlC), clientSecret, "****", 1)+"}", "entered again")
			b.Expect(422, "PATCH", hook, "{"+oauth2Members("http://c.example.com/")+"}", "oauth2.token_url")
		})
	}
}

func TestASchemeFromConfigurationSignsAsShopifyDoes(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schemes.json")
	assert.NoError(t, os.WriteFile(file, []byte(`[{"name":"shopify","signature_header":"X-Shopify-Hmac-Sha256","event_header":"X-Shopify-Topic",
		"delivery_id_header":"X-Shopify-Webhook-Id","message":"{body}","encoding":"base64","body":"data"}]`), 0o600))

	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		const data = `{"z":1, "id":9007199254740993,"price":1.10}`
		hook, _ := b.CreateWebhook(w, urlA, `"scheme":"shopify","secret":"`+token+`","retry_schedule":[60]`)
		response(b, func(r testutil.Request) (time.Duration, int) {
			return 0, map[bool]int{true: 500, false: 200}[r.Number == 1]
		})
		publishData(b.Client, w, "link.created", "e", data)
		time.Sleep(time.Second)
		b.Rebuild()
		time.Sleep(2 * time.Minute)

		mac := hmac.New(sha256.New, []byte(token))
		mac.Write([]byte(data))
		signature, d := base64.StdEncoding.EncodeToString(mac.Sum(nil)), b.WaitForDeliveries(hook, "delivered", 1)[0]
		assert.Equal(t, len(b.Requests()), 2, "requests")
		for _, r := range b.Requests() {
			assert.Equal(t, []string{r.Body, r.Header.Get("X-Shopify-Hmac-Sha256"), r.Header.Get("X-Shopify-Topic"), r.Header.Get("X-Shopify-Webhook-Id")}, []string{data, signature, "link.created", d.ID}, "request")

		}
		b.ExpectJSON(200, "POST", hook+"/verify", fmt.Sprintf(`{"signature":%q,"body":%q}`, signature, data), `{"valid":true}`)
		b.Expect(200, "GET", hook+"/verification-kit", "", "X-Shopify-Hmac-Sha256")
		b.Expect(422, "PATCH", hook, `{"headers":{"x-shopify-topic":"mine"}}`, "is set automatically")

		// A node that lacks the file keeps the deliveries, rather than fail them or sign them some other way.
		b.Stop()
		b.Config.Schemes = ""
		b.Start()
		publish(b.Client, w, "link.created", "waits")
		time.Sleep(time.Hour)
		assert.Equal(t, len(b.Requests()), 2, "requests without the file")
		b.Stop()
		b.Config.Schemes = file
		b.Start()
		time.Sleep(time.Second)
		assert.Equal(t, len(b.ListDeliveries(hook, "?status=delivered")), 2, "delivered")
	}, func(c *node.Config) { c.Schemes = file })
}
