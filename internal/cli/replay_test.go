package cli_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

func TestReplayToEndpoints(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	sh.pipe(numbered(1, 5)).spawn("publish -w 42").ok()
	assertNumbers(sh, server, 5)
	receiver := testutil.NewReceiver(t)
	_, hook := server.CreateWebhook(workspacePath, receiver.URL, "")
	one := fmt.Sprint("replay -w 42 --webhook ", hook.ID)
	const pick = " --since 1h --types link.created"

	sh.spawn(one + pick + " --dry-run").ok("Would queue 5 deliveries")
	sh.spawn(one + " list").ok("There are no replays.")
	job := answer[api.Replay](sh, one+pick)
	receiver.WaitForRequests(5)
	sh.spawn(one+" list").ok(fmt.Sprint(job.ID), "completed", "5/5")
	sh.spawn(one+" show --wait", fmt.Sprint(job.ID)).ok("queued 5 deliveries")
	sh.spawn(one + " cancel 12345").exits(5)
	sh.spawn("replay -w 42 --all-webhooks --only missing" + pick).ok("queued 0 deliveries")
	sh.spawn("replay --all-workspaces --all-webhooks --detach" + pick).ok("Started replay")
	receiver.WaitForRequests(10)

	sh.spawn("replay -w 42"+pick).exits(2, "say where to")
	sh.spawn("replay --all-webhooks"+pick).exits(2, "give a workspace")
	sh.spawn("replay -w 42 --all-workspaces --all-webhooks"+pick).exits(2, "not both")
	sh.spawn(one).exits(2, "--since")
}

func TestAnExportCanBePublishedElsewhere(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	sh.pipe(numbered(1, 1200) + `{"type":"link.updated","data":{"retracted":true}}`).spawn("publish -w 42").ok()
	assertNumbers(sh, server, 1200)
	sh.spawn("cancel -w 42 --types link.updated --since 1h --yes").ok("Took back 1 event ")
	file := filepath.Join(t.TempDir(), "export.ndjson")
	sh.spawn("replay -w 42 --since 1h --types link.* --dry-run --to-file", file).ok("Would write 1201 events.")
	sh.spawn("replay -w 43 --since 1h --to-file", file).exits(5)
	if _, err := os.Stat(file); err == nil {
		t.Fatal("a dry run or a failure left a file")
	}
	sh.spawn("replay -w 42 --since 1h --to-file", file).ok()
	sh.spawn("replay -w 42 --since 1h --to-file", file).exits(6, "already exists")
	exported := parseNumbers(t, sh.spawn(fmt.Sprintf("replay --all-workspaces --offsets %d:0-9 --to-file -", topic.Partition(42, 2))).ok().out.String())
	assert.True(t, slices.Contains(exported, 1) && !slices.Contains(exported, 11), "offsets 0-9 hold the events %v", exported)

	other, otherServer := start(t)
	other.spawn("publish", file).ok("Published 1201 events.", "that Hooklog itself had made")
	assertNumbers(other, otherServer, 1200)
}

func TestKafkaTopicsAndRejectedRecords(t *testing.T) {
	t.Parallel()
	sh, server := start(t, testutil.WithKafka(t))
	prefix := server.Config.TopicPrefix
	sh.pipe(numbered(1, 3)).spawn("publish -w 42").ok()
	assertNumbers(sh, server, 3)
	replay := "replay -w 42 --since 1h --types link.created --brokers " + strings.Join(server.Config.Brokers, ",") + " --to-topic " + prefix
	sh.spawn(replay+".firehose").exits(3, "only its servers may write")
	sh.spawn(replay+".copy").exits(5, "--create-topic")
	sh.spawn(replay + ".copy --create-topic").ok("Wrote 3 events")

	kafka, err := kgo.NewClient(kgo.SeedBrokers(server.Config.Brokers...), kgo.ConsumeTopics(prefix+".copy"))
	if err != nil {
		t.Fatal(err)
	}
	defer kafka.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testutil.Timeout)
	defer cancel()
	for n := 1; n <= 3; n++ {
		records := kafka.PollRecords(ctx, 1).Records()
		if len(records) != 1 || string(records[0].Key) != "42" || !slices.Equal(parseNumbers(t, string(records[0].Value)), []int{n}) {
			t.Fatalf("record %d: got %v", n, records)
		}
	}

	early := &kgo.Record{Topic: prefix + ".events.link", Value: []byte(`{"type":"link.created","id":"early","workspace_id":7,"data":{}}`)}
	if err := kafka.ProduceSync(ctx, early).FirstErr(); err != nil {
		t.Fatal(err)
	}
	var rejected []api.Rejected
	testutil.WaitUntil(t, "the rejection", func() bool {
		rejected = answer[[]api.Rejected](sh, "rejected list")
		return len(rejected) == 1
	})
	sh.spawn("rejected").ok("events.link", "workspace")
	sh.spawn("rejected redrive --all").exits(3, "1 still cannot be used")
	sh.spawn("workspaces create Late --id 7").ok()
	sh.spawn("rejected redrive", fmt.Sprint(rejected[0].ID)).ok("event early")
}
