package dashboard_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestDeliveryLog(t *testing.T) {
	runInBrowser(t, map[string]func(fixture){
		"rows keep still, and the page is kept": testRowsKeepStill,
		"deliveries are found by id and time":   testFindDeliveries,
		"history keeps the URL of its time":     testURLChange,
		"a retry updates the open delivery":     testRetryUpdates,
		"a replay recovers a dead letter":       testRecovery,
		"curl repeats a large delivery":         testCurl,
		"a stale signature is still checked":    testStaleSignature,
		"undo offers the missed events":         testUndoOffersReplay,
	})
}

func (f fixture) publishEvents(prefix string, count int) {
	var batch strings.Builder
	for index := range count {
		fmt.Fprintf(&batch, `{"type":"link.created","id":"%s%d","data":{}}`+"\n", prefix, index)
	}
	f.api.Expect(202, "POST", f.workspace+"/events/batch", batch.String())
}

func (b *browser) listRowIDs() []string {
	b.t.Helper()
	return eval[[]string](b, `[...document.querySelectorAll("#log tbody tr")].map(row => row.id)`)
}

func testRowsKeepStill(f fixture) {
	hook := f.createEndpoint("", "")
	f.publishEvents("old", 30)
	f.api.WaitUntilDrained(hook)
	f.openPage(pageOf(hook) + "?event_type=link.created")
	rows := f.listRowIDs()
	f.publishEvents("new", 3)
	f.waitForText("#newer", "3 new")
	assert.Equal(f.t, f.listRowIDs(), rows)
	f.assertLayout("newer")

	row := "#" + rows[15]
	getTop := func() int {
		return eval[int](f.browser, `Math.round(document.querySelector(%s).getBoundingClientRect().top)`, row)
	}
	for _, action := range []func(){
		func() {
			f.waitForNavigation(func() { eval[bool](f.browser, `!document.querySelector(%s).click()`, row+" button") })
		},
		func() {
			f.waitForNavigation(func() { eval[bool](f.browser, `!document.querySelector(%s).click()`, row+" a") })
			f.waitForNavigation(func() { eval[bool](f.browser, `!document.querySelector(".crumb").click()`) })
		},
	} {
		eval[bool](f.browser, `(document.querySelector(%s).scrollIntoView({block: "center"}), true)`, row)
		top := getTop()
		action()
		assert.True(f.t, max(getTop()-top, top-getTop()) <= 1, "the row moved from %d to %d", top, getTop())
		assert.Equal(f.t, f.listRowIDs(), rows)
		assert.Equal(f.t, f.getValue("event_type"), "link.created")
	}
	assert.Equal(f.t, "delivery-"+f.receiver.WaitForRequests(34)[33].DeliveryID(), rows[15], "the retried delivery")
	for _, steps := range [][2]string{{"Next page", "Previous page"}, {"Edit", "Save changes"}} {
		f.follow(steps[0])
		f.follow(steps[1])
		assert.Equal(f.t, f.listRowIDs(), rows, "rows after", steps)
	}
	f.follow("3 new")
	assert.Equal(f.t, f.listRowIDs()[3:], rows[:22])
}

func testFindDeliveries(f fixture) {
	hook := f.createEndpoint("", "")
	f.publishEvents("e", 2)
	delivery := f.api.WaitForDeliveries(hook, "delivered", 2)[1]
	f.openPage(pageOf(hook))
	later := time.Now().UTC().Add(time.Hour).Format("2006-01-02T15:04")
	f.fill("since", later)
	f.follow("Filter")
	f.waitForText("#log", "Nothing matches")
	f.fill("since", "", "until", later)
	f.follow("Filter")
	assert.Equal(f.t, len(f.listRowIDs()), 2)
	f.fill("event_id", delivery.ID)
	f.follow("Filter")
	f.waitForText("#delivery", delivery.ID, delivery.EventID)
}

func testURLChange(f fixture) {
	hook := f.createEndpoint("/first", "")
	delivery := testutil.Call[api.TestResult](f.api, "POST", hook+"/test", "").DeliveryID
	f.openPage(pageOf(hook))
	f.waitForText("main", "Healthy", "Test delivered")
	f.follow("Edit")
	f.fill("url", f.receiver.URL+"/second")
	f.follow("Save changes")
	assert.Equal(f.t, f.text("#state"), "Active")
	f.waitForText("#summary", "Not tested yet")
	f.openPage(pageOf(hook) + "/deliveries/" + delivery)
	f.follow("Retry")
	f.waitForText("#attempt-2", "/second")
	assert.Contains(f.t, eval[string](f.browser, `document.querySelector("#attempt-1 p code").textContent`), "/first")
	f.openPage(pageOf(hook))
	f.waitForText("#state", "Healthy")
}

func testRetryUpdates(f fixture) {
	hook := f.createEndpoint("", `"retry_schedule":[0]`)
	f.receiver.SetStatus(http.StatusInternalServerError)
	f.publishEvents("e", 1)
	id := f.api.WaitForDeliveries(hook, "failed", 1)[0].ID
	f.api.Expect(200, "POST", hook+"/pause", "")
	f.openPage(pageOf(hook) + "/deliveries/" + id)
	other := f.newTab()
	f.api.Expect(202, "POST", hook+"/deliveries/"+id+"/retry", "")
	other.open(eval[string](f.browser, `location.href.replace(/deliveries.*/, "redeliveries")`))
	other.waitForText("#log", "Retrying")
	f.receiver.SetStatus(http.StatusOK)
	f.api.Expect(200, "POST", hook+"/resume", "")
	f.waitForText("#delivery", "Delivered", "Attempt 3", "3 of 4")
	other.waitForText("#log", "Recovered")
}

func testRecovery(f fixture) {
	hook := f.createEndpoint("", `"retry_schedule":[]`)
	f.receiver.SetStatus(http.StatusInternalServerError)
	f.publishEvents("e", 1)
	f.api.WaitForDeliveries(hook, "failed", 1)
	f.openPage(pageOf(f.workspace) + "/events/detail?id=e0")
	f.waitForText("#verdicts .badge", "Failed")
	f.receiver.SetStatus(http.StatusOK)
	f.api.Expect(202, "POST", hook+"/replays", `{"since":"2020-01-01T00:00:00Z"}`)
	f.waitForText("#verdicts .badge", "Delivered")
	f.openPage(pageOf(hook) + "/dead-letters")
	f.waitForText("#log", "No dead letters")
	f.api.ExpectJSON(200, "GET", hook+"/deliveries?status=failed", "", `{"deliveries":[{"dead_letter":false}]}`)
}

func signWithElido(secret, timestamp, body string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprint(mac, timestamp, ".", body)
	return fmt.Sprintf("v1=%x", mac.Sum(nil))
}

// repeatWithCurl runs the open delivery's command, and returns the request that it makes.
func repeatWithCurl(b *browser, receiver *testutil.Receiver) testutil.Request {
	b.t.Helper()
	testutil.RequireProgram(b.t, "curl")
	before, shell := receiver.Requests(), exec.Command("sh")
	shell.Stdin = strings.NewReader(eval[string](b, `document.querySelector("#curl code").textContent`) + " --noproxy '*' --max-time 30")
	output, err := shell.CombinedOutput()
	assert.True(b.t, err == nil, "curl: %v\n%s", err, output)
	original, repeat := before[len(before)-1], receiver.Requests()[len(before)]
	assert.Equal(b.t, []string{repeat.URI, repeat.Body, repeat.DeliveryID()}, []string{original.URI, original.Body, original.DeliveryID()})
	return repeat
}

func testCurl(f fixture) {
	hook := f.createEndpoint("/in?a=[1]&b='", "")
	f.api.Publish(f.workspace, "link.created", fmt.Sprintf("{\"sh\":\"'$(false)'%%s\\n\",\r\n\"text\":%q}", strings.Repeat("x", 150_000)))
	id := f.api.WaitForDeliveries(hook, "delivered", 1)[0].ID
	// The attempt's own signature is of no use once its secret has ended, as it is once it is stale.
	secret := testutil.Call[api.RotatedSecret](f.api, "POST", hook+"/rotate-secret", `{"grace_seconds":0}`).Secret
	f.openPage(pageOf(hook) + "/deliveries/" + id)
	repeat := repeatWithCurl(f.browser, f.receiver)
	timestamp := repeat.Header.Get("X-Webhook-Timestamp")
	assert.Equal(f.t, repeat.Header.Get("X-Elido-Signature"), signWithElido(secret, timestamp, repeat.Body))
	assert.True(f.t, time.Since(time.Unix(assert.Must(strconv.ParseInt(timestamp, 10, 64)), 0)) < 5*time.Minute, "the timestamp %s is stale", timestamp)
}

func testStaleSignature(f fixture) {
	const secret, timestamp = "a-secret-of-this-test", "1700000000"
	f.openPage(pageOf(f.createEndpoint("", `"secret":"`+secret+`"`)) + "/verification")
	for body, expected := range map[string]string{"{}": "the signature is right", "{ }": "does not match either"} {
		f.fill("timestamp", timestamp, "signature", signWithElido(secret, timestamp, "{}"), "body", body)
		f.follow("Check")
		f.waitForText("#verdict", "Stale.", expected)
	}
}

func testUndoOffersReplay(f fixture) {
	f.publishEvents("earlier", 1)
	f.openPage(pageOf(f.createEndpoint("", "")))
	f.click("More actions")
	f.follow("Delete")
	f.publishEvents("missed", 1)
	f.follow("Undo")
	f.follow("Replay missed events")
	f.follow("Count events")
	f.waitForText("#confirm", "would make 1 delivery")
	f.follow("Start replay")
	assert.Equal(f.t, f.receiver.WaitForRequests(1)[0].Event().ID, "missed0")
}
