package cli_test

import (
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestImportFromSvix(t *testing.T) {
	t.Parallel()
	server := testutil.StartServer(t)
	sh := shell{t: t}.at(server.URL, server.Token)
	receiver := testutil.NewReceiver(t)
	source := testutil.NewSvixServer(t, receiver.URL)
	command := "import --from-svix " + source.URL + "/ --svix-token " + testutil.SvixToken
	const billing = "/api/v1/app/" + testutil.SvixApplicationID + "/endpoint/" + testutil.SvixEndpointID

	sh.spawn(command+"-wrong").exits(1, "401", "Nothing was changed")
	sh.spawn(command+" --dry-run").ok("nothing was changed", "7 created", "endpoint billing: the header Authorization")
	server.ExpectJSON(200, "GET", "/api/v1/app", "", `{"data":[]}`)
	sh.spawn(command).ok("Imported: 7 created.").lacks("token=abc")
	sh.spawn(command).ok("Nothing was changed: 7 unchanged.")

	server.ExpectJSON(200, "GET", "/api/v1/app/1001", "", `{"id":"app_2","name":"Globex","throttleRate":20}`)
	server.ExpectJSON(200, "GET", "/api/v1/app/app_2/endpoint/ep_2", "", `{"disabled":true,"eventTypes":["invoice.expunged","invoice.voided"]}`)
	server.ExpectJSON(200, "GET", billing, "", `{"id":"`+testutil.SvixEndpointID+`","uid":"billing","channels":["eu"],"throttleRate":50,"metadata":{"team":"finance"}}`)
	server.ExpectJSON(200, "GET", "/api/v1/event-type/invoice.voided", "", `{"archived":true,"deprecated":true,"featureFlag":"beta","schemas":null}`)
	server.ExpectJSON(200, "GET", "/v1/event-types/invoice.paid", "", `{"example":{"total":5},"schema":{"required":["total"]}}`)
	server.Expect(202, "POST", "/api/v1/app/"+testutil.SvixApplicationID+"/msg", `{"eventType":"invoice.paid","channels":["eu"],"payload":{"total":1}}`)
	request := receiver.WaitForRequests(1)[0]
	assert.Equal(t, []string{request.URI, request.Header.Get("X-Tenant")}, []string{"/billing?token=abc", "acme"})
	shell{t: t}.pipe(rawRequest(request)).spawn("verify --scheme svix --secret " + testutil.SvixSecret).ok()

	server.Expect(204, "PATCH", billing+"/headers", `{"headers":{"Authorization":"Bearer entered"}}`)
	source.Replace(`"X-Tenant":"acme"`, `"X-Tenant":"acme-2"`)
	source.Replace(`"uid":"acme"`, `"uid":"acme-2"`)
	source.Replace(`"channels":["eu"]`, `"channels":null`)
	sh.spawn(command).ok("2 unlike", "channels, headers").lacks("Authorization")
	sh.spawn(command + " --update").ok("2 updated, 5 unchanged.")
	sh.spawn(command).ok("7 unchanged.")
	server.ExpectJSON(200, "GET", "/api/v1/app/acme-2/endpoint/billing/headers", "", `{"headers":{"X-Tenant":"acme-2"},"sensitive":["Authorization"]}`)

	source.Replace(testutil.SvixSecret, "whpk_cHVibGljLWhhbGYtb2YtYW4tZWQyNTUxOS1rZXkhISE=")
	sh.spawn(command+" --update").exits(3, "application acme-2, endpoint billing: secret: is an Ed25519 key")
}
