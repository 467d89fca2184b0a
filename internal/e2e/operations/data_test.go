package operations

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/backup"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func storageFlags(c node.Config) []string {
	flags := []string{"--data", c.Data}
	if c.Brokers != nil {
		flags = append(flags, "--brokers", strings.Join(c.Brokers, ","), "--topic-prefix", c.TopicPrefix)
	}
	return flags
}

func TestRebuildMendsProjectionsAndSendsNothing(t *testing.T) {
	t.Parallel()
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		i := install(t, log)
		rebuild := append([]string{"rebuild"}, storageFlags(i.Config)...)
		runCommand(t, false, "another process is using", rebuild...)
		i.Stop()
		expected := "Deliveries waiting: 8."
		runCommand(t, true, expected, rebuild...)
		if i.Config.UsesKafka() {
			expected = "rebuilds its share when it starts"
		}
		manifests, _ := filepath.Glob(i.Config.Path(node.ProjectionsDir) + "/MANIFEST-*")
		for _, path := range manifests {
			assert.NoError(t, os.Remove(path))
		}
		runCommand(t, true, expected, rebuild...)
		i.Start()
		i.assertIntact(t, i.Server)
	})
}

func TestAMistypedDirectoryIsNotCreated(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "typo")
	runCommand(t, false, "there is no embedded log", "rebuild", "--data", dir)
	runCommand(t, false, "there is no embedded log", "migrate", "--data", dir, "--brokers", "127.0.0.1:1")
	if _, err := os.Stat(dir); err == nil {
		t.Error("the directory was made")
	}
}

func backUp(t *testing.T, s *testutil.Server) string {
	file := filepath.Join(t.TempDir(), "backup.tar.gz")
	runCommand(t, true, "secret key is not in the backup", "backup", file, "--server", s.URL, "--token", s.Token)
	return file
}

func restore(t *testing.T, file string, flags ...string) *testutil.Server {
	dir := filepath.Join(t.TempDir(), "new", "data")
	runCommand(t, true, "Restored", append([]string{"restore", file, "--data", dir}, flags...)...)
	return testutil.StartServer(t, func(c *node.Config) { c.Data = dir })
}

func TestARestoredServerIsTheSameAndHoldsNoSecretInTheClear(t *testing.T) {
	t.Parallel()
	i := install(t)
	_, hook := i.CreateWebhook(i.CreateWorkspace(""), i.good.URL, "")
	file := backUp(t, i.Server)
	i.Stop()
	content, err := os.ReadFile(file)
	assert.NoError(t, err)
	for _, secret := range []string{testutil.SecretKey, testutil.AdminToken, hook.Secret, i.key} {
		if bytes.Contains(content, []byte(secret)) {
			t.Errorf("the backup holds %s", secret)
		}
	}
	runCommand(t, false, "never overwrites", "restore", file, "--data", i.Config.Data)
	i.assertIntact(t, restore(t, file))
}

func TestABackupUnderLoadHasEveryAcknowledgedEvent(t *testing.T) {
	t.Parallel()
	s := testutil.StartServer(t)
	workspace := s.CreateWorkspace("")
	var acknowledged atomic.Int64
	var stop atomic.Bool
	var publisher sync.WaitGroup
	publisher.Go(func() {
		for n := 1; !stop.Load(); n++ {
			if r, err := s.Try("POST", workspace+"/events", buildEvent(strconv.Itoa(n))); r.Status != 202 {
				t.Errorf("publishing during the backup: %d %v", r.Status, err)
				return
			}
			acknowledged.Add(1)
		}
	})
	defer func() { stop.Store(true); publisher.Wait() }()
	testutil.WaitUntil(t, "some events", func() bool { return acknowledged.Load() >= 50 })
	before := acknowledged.Load()
	file := backUp(t, s)
	stop.Store(true)
	restored := restore(t, file)
	for n := range before {
		restored.Expect(200, "GET", fmt.Sprint(workspace, "/events/", n+1), "")
	}
}

func TestAnOldBackupStartsHeldAndReusesNoDeliveryID(t *testing.T) {
	t.Parallel()
	s, receiver := testutil.StartServer(t), testutil.NewReceiver(t)
	workspace := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(workspace, receiver.URL, "")
	release := receiver.BlockRequests()
	s.Expect(202, "POST", workspace+"/events", buildEvent("in-flight"))
	receiver.WaitForRequests(1)
	file := backUp(t, s)
	release()
	for n := range 20 {
		s.Expect(202, "POST", workspace+"/events", buildEvent(fmt.Sprint("lost-", n)))
	}
	s.WaitForDeliveries(hook, "delivered", 21)
	s.Stop()
	earlier := len(receiver.Requests())

	restored := restore(t, file, "--hold")
	for n := range 20 {
		restored.Expect(202, "POST", workspace+"/events", buildEvent(fmt.Sprint("later-", n)))
	}
	restored.WaitForDeliveries(hook, "pending", 21)
	restored.Stop() // waits for any attempt in flight
	if sent := len(receiver.Requests()) - earlier; sent != 0 {
		t.Fatalf("%d requests went out while held", sent)
	}
	restored.Start()
	restored.ExpectJSON(200, "GET", "/v1/hold", "", `{"held":true}`)
	restored.Expect(200, "DELETE", "/v1/hold", "")
	restored.WaitForDeliveries(hook, "delivered", 21)
	eventOf := map[string]string{}
	for _, r := range receiver.Requests() {
		if first, used := eventOf[r.DeliveryID()]; used && first != r.Event().ID {
			t.Errorf("delivery %s was both %s and %s", r.DeliveryID(), first, r.Event().ID)
		}
		eventOf[r.DeliveryID()] = r.Event().ID
	}
	if len(eventOf) != 41 || countRequests(receiver, "in-flight") < 2 {
		t.Errorf("got %d ids for 41 events, and the one in flight %d times", len(eventOf), countRequests(receiver, "in-flight"))
	}
}

func TestADamagedBackupRestoresNothing(t *testing.T) {
	t.Parallel()
	whole := []byte(testutil.StartServer(t).Expect(200, "GET", "/v1/backup", "").Body)
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	for name, content := range map[string][]byte{"empty": nil, "half": whole[:len(whole)/2], "no end": whole[:len(whole)-4], "a flipped bit": flipped} {
		storage := node.Storage{Data: t.TempDir()}
		_, err := storage.Restore(t.Context(), bytes.NewReader(content), false)
		assert.ErrorContains(t, err, backup.ErrDamaged.Error())
		if left, _ := filepath.Glob(storage.Path("log*")); left != nil {
			t.Errorf("%s: left %v", name, left)
		}
	}
}

func TestARestoreRejectsAClockThatWouldReuseIDs(t *testing.T) {
	t.Parallel()
	content := testutil.StartServer(t).Expect(200, "GET", "/v1/backup", "").Body
	synctest.Test(t, func(t *testing.T) { // it is the year 2000 in here
		storage := node.Storage{Data: t.TempDir()}
		_, err := storage.Restore(t.Context(), strings.NewReader(content), false)
		assert.ErrorContains(t, err, "set the clock first")
	})
}

func TestARestoreSurvivesAPowerCut(t *testing.T) {
	t.Parallel()
	i := install(t)
	content := i.Expect(200, "GET", "/v1/backup", "").Body
	i.Stop()
	disk := vfs.NewCrashableMem()
	storage := node.Storage{Data: "/srv/hooklog/data", FS: disk}
	_, err := storage.Restore(t.Context(), strings.NewReader(content), false)
	assert.NoError(t, err)
	i.assertIntact(t, testutil.StartServer(t, func(c *node.Config) { c.Data, c.FS = storage.Data, disk.CrashClone(vfs.CrashCloneCfg{}) }))
}

func TestAFailedBackupKeepsTheEarlierFile(t *testing.T) {
	t.Parallel()
	s, brokenOff := testutil.StartServer(t), testutil.NewReceiver(t)
	file := backUp(t, s)
	whole, err := os.ReadFile(file)
	assert.NoError(t, err)
	brokenOff.SetResponder(func(w http.ResponseWriter, _ testutil.Request) { _, _ = w.Write(whole[:len(whole)/2]) })
	runCommand(t, false, "cut short", "backup", file, "--server", brokenOff.URL, "--token", "any")
	files, _ := filepath.Glob(file + "*")
	if after, _ := os.ReadFile(file); !bytes.Equal(after, whole) || len(files) != 1 {
		t.Errorf("the directory now has %v, and the file %d of %d bytes", files, len(after), len(whole))
	}
}
