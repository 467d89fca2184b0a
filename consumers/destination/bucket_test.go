package destination_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/cli"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// runCommand returns the exit code and the output of a hooklog command line.
func runCommand(t *testing.T, format string, args ...any) (int, string) {
	var output strings.Builder
	return cli.Run(t.Context(), strings.Fields(fmt.Sprintf(format, args...)), strings.NewReader(""), &output, &output), output.String()
}

// testBucketCommands checks and backfills what an s3 destination has written. The AWS settings are the environment's.
func testBucketCommands(t *testing.T, server awsServer, format string) {
	s, prefix := testutil.StartServer(t), newName()+"/a+é"
	workspace, bucket := s.CreateWorkspace(`"id":42`), server.newBucketReceiver(t, prefix).withSetting(t, "format", format)
	s.CreateWebhook(workspace, bucket.url, fmt.Sprintf(`"kind":"s3","config":%s,"filter":"type != 'link.updated'"`, bucket.config))
	for _, eventType := range []string{"link.created", "link.updated", "link.created"} {
		s.Publish(workspace, eventType, `{"n": 1.10}`)
	}
	erased := s.Publish(workspace, "link.created", "{}")
	assert.WaitUntil(t, "the objects", func() bool { return strings.Contains(fmt.Sprint(bucket.readEvents()), erased) })
	s.Expect(200, "DELETE", workspace+"/events/"+erased, "")
	server.call("s3", "PUT", "/"+testBucket+"/"+filepath.Dir(prefix)+"/a%2B%C3%A9-other/x.ndjson", "outside the prefix")

	code, output := runCommand(t, "check --export s3://%s/%s", testBucket, prefix)
	assert.Equal(t, code, 8, output)
	assert.Contains(t, output, "workspace 42: missing 4\n", "1 missing, 0 duplicated")

	target := testutil.NewReceiver(t)
	_, webhook := s.CreateWebhook(workspace, target.URL, "")
	code, output = runCommand(t, "replay -w 42 --webhook %d --from s3://%s/%s/ --since 1h --types link.* --state %s --server %s --token %s",
		webhook.ID, testBucket, prefix, filepath.Join(t.TempDir(), "state"), s.URL, s.Token)
	assert.Equal(t, code, 0, output)
	assert.Contains(t, output, "Queued 2 deliveries from 3 events.", "Left out 1 event")
	for _, request := range target.WaitForRequests(2) {
		assert.Equal(t, string(request.Event().Data), `{"n": 1.10}`)
	}
}

func TestABucketIsCheckedAndBackfilled(t *testing.T) {
	server, missingFile := startSeaweedFS(t), filepath.Join(t.TempDir(), "missing")
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": string(server), "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": marker + "/+key", "AWS_SESSION_TOKEN": "",
		"AWS_PROFILE": "", "AWS_CONFIG_FILE": missingFile, "AWS_SHARED_CREDENTIALS_FILE": missingFile, "AWS_EC2_METADATA_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
	for _, format := range []string{"json", "ocsf"} {
		t.Run(format, func(t *testing.T) { testBucketCommands(t, server, format) })
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "incorrect")
	code, output := runCommand(t, "check --export s3://%s", testBucket)
	assert.Equal(t, code, 1)
	assert.Contains(t, output, "SignatureDoesNotMatch", "the AWS credentials")
}
