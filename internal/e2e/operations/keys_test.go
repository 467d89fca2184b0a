package operations

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/encryption"
)

const oldKey = testutil.SecretKey

var newKey = strings.Repeat("ab", 32)

func writeKeys(t *testing.T, file string, keys ...string) {
	assert.NoError(t, os.WriteFile(file, []byte(strings.Join(keys, "\n")+"\n"), 0o600))
}

func TestTheKeyRotatesWhileEveryNodeServes(t *testing.T) {
	t.Parallel()
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		file, receiver := filepath.Join(t.TempDir(), "keys"), testutil.NewReceiver(t)
		writeKeys(t, file, oldKey)
		fromFile := func(c *node.Config) { c.SecretKey, c.SecretKeyFile = "", file }
		servers := []*testutil.Server{testutil.StartServer(t, log, fromFile)}
		s := servers[0]
		if s.Config.Brokers != nil {
			servers = append(servers, testutil.StartServer(t, log, fromFile))
		}
		workspace := s.CreateWorkspace("")
		hook, made := s.CreateWebhook(workspace, receiver.URL, "")

		var published atomic.Int64
		var stop atomic.Bool
		var load sync.WaitGroup
		load.Go(func() {
			for n := 0; !stop.Load(); n++ {
				if r, err := servers[n%len(servers)].Try("POST", workspace+"/events", buildEvent(fmt.Sprint("e", n))); r.Status != 202 {
					t.Errorf("publishing: %d %s %v", r.Status, r.Body, err)
					return
				}
				published.Add(1)
			}
		})
		defer func() { stop.Store(true); load.Wait() }()

		writeKeys(t, file, newKey)
		assert.ErrorContains(t, s.Node.ReloadKeys(t.Context()), "wrong secret key")
		for _, keys := range [][]string{{oldKey, newKey}, {newKey, oldKey}} {
			writeKeys(t, file, keys...)
			for _, reloaded := range servers {
				assert.NoError(t, reloaded.Node.ReloadKeys(t.Context()))
				for _, asked := range servers { // one of them forwards it
					asked.Expect(200, "PATCH", hook, `{"description":"rotating"}`)
				}
				receiver.WaitForRequests(len(receiver.Requests()) + 3)
			}
		}
		testutil.WaitUntil(t, "the old key to be unused", func() bool { return scrapeMetrics(s.Client)["hooklog_secrets_on_old_key"] == 0 })
		stop.Store(true)
		load.Wait()
		s.WaitUntilDrained(hook)
		if got := int64(len(receiver.Requests())); got != published.Load() {
			t.Errorf("%d requests for %d events", got, published.Load())
		}

		writeKeys(t, file, newKey)
		for _, server := range servers {
			assert.NoError(t, server.Node.ReloadKeys(t.Context()))
			server.Stop()
		}
		s.Start()
		s.Publish(workspace, "link.created", "{}")
		for _, r := range receiver.WaitForRequests(int(published.Load()) + 1) {
			assertSigned(t, r, made)
		}
		s.ExpectJSON(200, "GET", hook+"/deliveries/"+receiver.Requests()[0].DeliveryID(), "", `{"status":"delivered"}`)
		s.Stop()
		writeKeys(t, file, oldKey)
		assert.ErrorContains(t, openError(t, s.Config), "wrong secret key")
	})
}

func assertSigned(t *testing.T, r testutil.Request, hook api.Webhook) {
	mac := hmac.New(sha256.New, []byte(hook.Secret))
	mac.Write([]byte(r.Header.Get("X-Webhook-Timestamp") + "." + r.Body))
	if r.Header.Get("X-Webhook-Signature") != fmt.Sprintf("v1=%x", mac.Sum(nil)) {
		t.Fatalf("request %d is not signed with the endpoint's secret", r.Number)
	}
}

func TestTheKeyRotatesByRestart(t *testing.T) {
	t.Parallel()
	i := install(t)
	assert.ErrorContains(t, i.Node.ReloadKeys(t.Context()), "only a restart")
	i.Stop()
	i.Config.SecretKey, i.Config.OldSecretKeys = newKey, []string{oldKey}
	i.Start()
	testutil.WaitUntil(t, "the old key to be unused", func() bool { return scrapeMetrics(i.Client)["hooklog_secrets_on_old_key"] == 0 })
	i.assertIntact(t, i.Server)
	i.Stop()
	i.Config.OldSecretKeys = nil
	assert.NoError(t, openError(t, i.Config))
}

func TestANodeRefusesToStartWithHalfOfARotationsKeys(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "keys")
	writeKeys(t, file, oldKey)
	s := testutil.StartServer(t, func(c *node.Config) { c.SecretKey, c.SecretKeyFile = "", file })
	workspace, receiver := s.CreateWorkspace(""), testutil.NewReceiver(t)
	s.CreateWebhook(workspace, receiver.URL, "")
	writeKeys(t, file, newKey, oldKey)
	s.Node.Env.Keyring.Replace(newKeyring(t, newKey, oldKey)) // as if it had stopped before encrypting again
	s.CreateWebhook(workspace, receiver.URL, "")
	s.Stop()
	writeKeys(t, file, newKey)
	assert.ErrorContains(t, openError(t, s.Config), "a secret key is missing: 2 of 3")
}

func newKeyring(t *testing.T, current, old string) *encryption.Keyring {
	keyring, err := encryption.NewKeyring(current, old)
	assert.NoError(t, err)
	return keyring
}
