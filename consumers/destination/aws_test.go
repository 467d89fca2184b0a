package destination_test

import (
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestS3OnSeaweedFS(t *testing.T) {
	t.Parallel()
	server := startSeaweedFS(t)
	runConformanceSuite(t, func(t *testing.T) receiver { return server.newBucketReceiver(t, newName()) })
	t.Run("one object for each day", func(t *testing.T) {
		const prefix = "a b+é/x=1"
		r, items := server.newBucketReceiver(t, prefix), newSmallBatch(3)
		items[2].Event.At = now.Add(24 * time.Hour)
		assertResults(t, r.open(t, nil), items, "S")
		r.assertStored(t, items)
		keys := server.listKeys(t, prefix)
		for i := range keys {
			keys[i] = regexp.MustCompile(`-[0-9a-f]{16}\.`).ReplaceAllString(keys[i], "-HASH.")
		}
		assert.Equal(t, keys, []string{
			fmt.Sprintf("%s/2026/09/22/20260922T094211Z-%d-HASH.ndjson.gz", prefix, items[0].Delivery.ID),
			fmt.Sprintf("%s/2026/09/23/20260923T094211Z-%d-HASH.ndjson.gz", prefix, items[2].Delivery.ID),
		})
	})
	t.Run("another batch never overwrites", func(t *testing.T) {
		r, items := server.newBucketReceiver(t, newName()), newSmallBatch(3)
		assertResults(t, r.open(t, nil), items, "S")
		assertResults(t, r.open(t, nil), items[:1], "S")
		assert.Equal(t, len(r.readEvents()), 4)
	})
	t.Run("wrong keys", func(t *testing.T) {
		for _, setting := range []string{"access_key_id", "secret_access_key"} {
			r := server.newBucketReceiver(t, newName()).withSetting(t, setting, "incorrect")
			assertResults(t, r.open(t, nil), newSmallBatch(1), "F", "403", "config.secret_access_key")
		}
	})
}

func TestSQSOnMoto(t *testing.T) {
	t.Parallel()
	server := startMoto(t)
	for name, isFIFO := range map[string]bool{"standard": false, "fifo": true} {
		t.Run(name, func(t *testing.T) {
			runConformanceSuite(t, func(t *testing.T) receiver { return server.newQueueReceiver(t, isFIFO) })
		})
	}
	r := server.newQueueReceiver(t, false)
	r.url += "-missing"
	assertResults(t, r.open(t, nil), newSmallBatch(2), "F", "check the url")
}

func TestAWSKindsIgnoreTheNodesEnvironment(t *testing.T) {
	requests := make(chan *http.Request, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r }))
	defer server.Close()
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"} {
		t.Setenv(name, "node")
	}
	for kind, r := range map[string]receiver{
		"s3":  {url: server.URL, config: `{"bucket":"events",` + awsKeys + `}`},
		"sqs": {url: server.URL + "/1/queue", config: `{` + awsKeys + `}`},
	} {
		r.kind = kind
		assertResults(t, r.open(t, nil), newSmallBatch(1), "F", "not as this provider's API does")
		request := <-requests
		assert.Contains(t, request.Header.Get("Authorization"), "Credential=test/", "/us-east-1/"+kind+"/")
		assert.Equal(t, request.Header.Get("X-Amz-Security-Token"), "")
		r = r.withSetting(t, "secret_access_key", "")
		_, err := destination.Parse(kind, r.url, []byte(r.config))
		assert.ErrorContains(t, err, "is required")
	}
}

func TestS3Responses(t *testing.T) {
	for _, c := range []struct {
		status                    int
		body, expected, errorPart string
	}{
		{200, "", "S", ""},
		{200, "<html>Sign in</html>", "F", "port and path"},
		{200, "<Error><Code>InternalError</Code></Error>", "F", "200"},
		{301, "<Error><Code>PermanentRedirect</Code></Error>", "F", "config.region"},
		{307, "", "F", "redirects are not followed"},
		{404, "<Error><Code>NoSuchBucket</Code></Error>", "F", "config.bucket"},
		{400, "<Error><Code>" + marker + "</Code></Error>", "F", "400"},
		{503, "<Error><Code>SlowDown</Code></Error>", "D", "rate limit"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.True(t, r.URL.Path != "/redirected", "the redirect was followed")
			w.Header().Set("ETag", `"1"`)
			w.Header().Set("Location", "/redirected")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		r := receiver{kind: "s3", url: server.URL, config: `{"bucket":"events",` + awsKeys + `}`}
		assertResults(t, r.open(t, nil), newSmallBatch(2), c.expected, c.errorPart)
		server.Close()
	}
}

func TestSQSResultsAreMatchedByID(t *testing.T) {
	items := newSmallBatch(6)
	items[3].Event.Envelope = items[3].Event.Event.Envelope()
	outcomes := parseUsual(t, "sqs").ClassifyResponse(newResponse(200, fmt.Sprintf(`{
		"Successful":[{"Id":"3","MD5OfMessageBody":"%x"},{"Id":"4","MD5OfMessageBody":"00"},{"Id":"9"}],
		"Failed":[{"Id":"2","Code":"InternalError"},{"Id":"1","Code":"RequestThrottled"},{"Id":"0","Code":"InvalidParameterValue","SenderFault":true}]}`,
		md5.Sum(items[3].Event.AppendSequenced(nil)))), items, now)
	assert.Equal(t, results(outcomes), "RDFSFF")
}
