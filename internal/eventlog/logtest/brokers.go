package logtest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Brokers returns Kafka seeds for a test: those in HOOKLOG_TEST_BROKERS, or
// else a container's under the docker build tag, or else an in-process fake's.
func Brokers(t testing.TB) []string {
	t.Helper()
	if list := os.Getenv("HOOKLOG_TEST_BROKERS"); list != "" {
		return strings.Split(list, ",")
	}
	return startBrokers(t)
}

// SecureBrokers returns the seeds in a variable that names one of the listeners
// of `.ci/kafka start --secure`. Without it the test is skipped, or in CI fails.
func SecureBrokers(t testing.TB, variable string) []string {
	t.Helper()
	list := os.Getenv(variable)
	if list == "" && os.Getenv("CI") == "true" {
		t.Fatalf("%s is not set; see .ci/kafka", variable)
	} else if list == "" {
		t.Skipf("%s is not set; see .ci/kafka", variable)
	}
	return strings.Split(list, ",")
}

// Prefix returns a topic prefix that no other test uses, and deletes its topics
// and group when the test ends. Call it before opening logs, so that they are
// closed first.
func Prefix(t testing.TB, brokers []string) string {
	prefix := "test-" + strings.ToLower(rand.Text()[:10])
	if os.Getenv(AuthorizedBrokers) != "" {
		grantDocumentedACLs(t, prefix+".")
	}
	t.Cleanup(func() {
		if err := deletePrefix(brokers, prefix+"."); err != nil {
			t.Logf("topics under %s are left behind: %v", prefix, err)
		}
	})
	return prefix
}

func deletePrefix(brokers []string, prefix string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	ours := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, prefix) })
	deleted, err := admin.DeleteTopics(ctx, ours...)
	if err := errors.Join(err, deleted.Error()); err != nil {
		return err
	}
	// A group that still lists a killed member expires by itself, having no offsets.
	_, err = admin.DeleteGroup(ctx, prefix+"owners")
	if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.NonEmptyGroup) {
		return nil
	}
	return err
}
