package destination_test

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// searchServer is a single node of Elasticsearch or OpenSearch.
type searchServer struct {
	t                  *testing.T
	product, home, url string
	killLauncher       func()
}

func startSearchServer(t *testing.T, product string, configFiles map[string]string) *searchServer {
	installation, port := getInstallation(t, "HOOKLOG_TEST_"+strings.ToUpper(product)), getFreePort(t)
	// Unlike t.TempDir, this directory is accessible to the user that root runs the server as.
	s := &searchServer{t: t, product: product, home: assert.Must(os.MkdirTemp("", product)), url: "http://127.0.0.1:" + port}
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(s.home)) })
	assert.NoError(t, os.CopyFS(s.home, os.DirFS(installation)))
	assert.NoError(t, os.MkdirAll(s.home+"/plugins", 0o755))
	configFiles[product+".yml"] += fmt.Sprintf("\ndiscovery.type: single-node\nnetwork.host: 127.0.0.1\nhttp.port: %s\ntransport.port: %s\n"+
		"cluster.routing.allocation.disk.threshold_enabled: false\n", port, getFreePort(t))
	for name, content := range configFiles {
		writeFile(t, s.home+"/config", name, content)
	}
	if os.Geteuid() == 0 {
		assert.NoError(t, exec.Command("chown", "-R", "65534", s.home).Run())
	}
	s.start()
	return s
}

func (s *searchServer) start() {
	command := []string{filepath.Join(s.home, "bin", s.product), "--pidfile", s.home + "/pid"}
	if os.Geteuid() == 0 { // both products reject root
		command = append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, command...)
	}
	cmd := exec.Command(command[0], command[1:]...)
	javaHome := filepath.Dir(filepath.Dir(assert.Must(filepath.EvalSymlinks(assert.Must(exec.LookPath("java"))))))
	cmd.Dir, cmd.Env = s.home, []string{"PATH=" + os.Getenv("PATH")}
	for _, prefix := range []string{"ES", "OPENSEARCH"} {
		cmd.Env = append(cmd.Env, prefix+"_JAVA_HOME="+javaHome, prefix+"_TMPDIR="+s.home+"/logs", prefix+"_JAVA_OPTS=-Xms384m -Xmx384m -XX:TieredStopAtLevel=1")
	}
	s.killLauncher = startProcess(s.t, cmd, func() bool {
		status, _ := s.send("GET", "/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards=true", "")
		return status == 200
	})
	s.t.Cleanup(s.kill)
}

// kill sends SIGKILL to the server, which for Elasticsearch is a child of the launcher.
func (s *searchServer) kill() {
	if content, err := os.ReadFile(s.home + "/pid"); err == nil {
		_ = assert.Must(os.FindProcess(assert.Must(strconv.Atoi(strings.TrimSpace(string(content)))))).Kill() // it may have exited
		_ = os.Remove(s.home + "/pid")
	}
	s.killLauncher()
}

func (s *searchServer) send(method, path, body string) (int, []byte) {
	request := assert.Must(http.NewRequest(method, s.url+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("admin", marker)
	return sendRequest(request)
}

func (s *searchServer) call(t *testing.T, method, path, body string) []byte {
	t.Helper()
	status, response := s.send(method, path, body)
	assert.Equal(t, status, 200, method, path, string(response))
	return response
}

func (s *searchServer) search(t *testing.T, index string) (documents []string) {
	s.call(t, "POST", "/"+index+"/_refresh?ignore_unavailable=true", "")
	type hits struct {
		Hits []struct {
			Source jsontext.Value `json:"_source"`
		} `json:"hits"`
	}
	response := assert.DecodeJSON[map[string]jsontext.Value](t, s.call(t, "GET", "/"+index+"/_search?size=10000&ignore_unavailable=true", ""))
	for _, hit := range assert.DecodeJSON[hits](t, response["hits"]).Hits {
		documents = append(documents, string(hit.Source))
	}
	return documents
}

func (s *searchServer) newReceiver(t *testing.T, index string) receiver {
	return receiver{
		kind: "elasticsearch", url: s.url, config: fmt.Sprintf(`{"index":%q,"username":"writer","password":%q}`, index, marker), deduplicates: true,
		readEvents: func() []string { return s.search(t, index) },
	}
}

// createDataStreamTemplate makes the first write to the name returned create a data stream.
func (s *searchServer) createDataStreamTemplate(t *testing.T, template string) string {
	name := newName()
	s.call(t, "PUT", "/_index_template/"+name, fmt.Sprintf(`{"index_patterns":[%q],"data_stream":{},"template":%s}`, name, template))
	return name
}

func TestOnOpenSearch(t *testing.T) {
	t.Parallel()
	runSearchSuite(t, startSearchServer(t, "opensearch", map[string]string{}))
}

func TestOnElasticsearch(t *testing.T) {
	t.Parallel()
	hash := assert.Must(bcrypt.GenerateFromPassword([]byte(marker), bcrypt.MinCost))
	s := startSearchServer(t, "elasticsearch", map[string]string{
		"elasticsearch.yml": "xpack.security.enabled: true\nxpack.security.autoconfiguration.enabled: false",
		"users":             fmt.Sprintf("admin:%s\nwriter:%[1]s\n", hash),
		"users_roles":       "superuser:admin\nwriter:writer\n",
		"roles.yml":         `writer: {indices: [{names: ["test-*"], privileges: [create_doc, auto_configure]}]}`,
	})
	t.Run("authentication", func(t *testing.T) {
		r, items := s.newReceiver(t, newName()), newSmallBatch(2)
		assertResults(t, r.withSetting(t, "password", "incorrect").open(t, nil), items, "F", "401", "credentials are wrong")
		assertResults(t, r.withSetting(t, "index", "other").open(t, nil), items, "F", "403", "may not create")
		assertResults(t, r.withSetting(t, "username", "").withSetting(t, "password", "").open(t, nil), items, "F", "401")
		assertResults(t, r.open(t, nil), items, "S")
		r.assertStored(t, items)
	})
	t.Run("failure store", func(t *testing.T) {
		name := s.createDataStreamTemplate(t, `{"data_stream_options":{"failure_store":{"enabled":true}}}`)
		testMappingConflict(t, s.newReceiver(t, name))
		assert.Equal(t, len(s.search(t, name+"::failures")), 1, "documents in the failure store")

		name = s.createDataStreamTemplate(t, `{"data_stream_options":{"failure_store":{"enabled":true}},"mappings":{"properties":{"type":{"type":"long"}}}}`)
		d, items := s.newReceiver(t, name).open(t, nil), newSmallBatch(1)
		assertResults(t, d, items, "F", "data_json")
		assertResults(t, d, items, "R", "failure store")
	})
	runSearchSuite(t, s)
}

func runSearchSuite(t *testing.T, s *searchServer) {
	runConformanceSuite(t, func(t *testing.T) receiver { return s.newReceiver(t, newName()) })
	t.Run("data stream", func(t *testing.T) {
		name := s.createDataStreamTemplate(t, "{}")
		testLostResponse(t, s.newReceiver(t, name))
		assert.Contains(t, string(s.call(t, "GET", "/"+name+"/_search?filter_path=hits.hits._index", "")), ".ds-"+name)
	})
	t.Run("mapping conflict", func(t *testing.T) { testMappingConflict(t, s.newReceiver(t, newName())) })
	t.Run("field limit", func(t *testing.T) {
		index, items := newName(), newBatch(`{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":1,"h":1,"i":1,"j":1}`)
		s.call(t, "PUT", "/"+index, `{"settings":{"index.mapping.total_fields.limit":12}}`)
		d := s.newReceiver(t, index).open(t, nil)
		assertResults(t, d, items, "F", "data_json")
		assertResults(t, d, items, "S")
	})
	// After each fault is removed, the events must be stored with their data intact.
	for _, c := range []struct{ setting, value, errorPart string }{
		{"index.blocks.write", "true", "write block"},
		{"index.blocks.read_only_allow_delete", "true", "disk is full"},
		{"index.default_pipeline", `"mapping"`, "illegal_argument_exception"},
	} {
		t.Run(c.setting, func(t *testing.T) {
			index, items := newName(), newSmallBatch(3)
			r := s.newReceiver(t, index)
			d := r.open(t, nil)
			s.call(t, "PUT", "/"+index, "")
			s.call(t, "PUT", "/"+index+"/_settings", fmt.Sprintf(`{%q:%s}`, c.setting, c.value))
			assertResults(t, d, items, "F", c.errorPart)
			s.call(t, "PUT", "/"+index+"/_settings", fmt.Sprintf(`{%q:null}`, c.setting))
			assertResults(t, d, items, "S")
			r.assertStored(t, items)
		})
	}
	t.Run("restart in mid-batch", func(t *testing.T) { testRestart(t, s) })
}

func testMappingConflict(t *testing.T, r receiver) {
	d, items := r.open(t, nil), newBatch(`{"actor":{"id":1}}`, `{"actor":"user:1"}`, `{"actor":{"id":2}}`)
	assertResults(t, d, items, "SFS", "data_json")
	assertResults(t, d, items[1:2], "S")
	events := r.readEvents()
	assert.True(t, slices.ContainsFunc(events, func(e string) bool {
		return assert.CompareJSONSubset(e, `{"data_json":"{\"actor\":\"user:1\"}"}`) == nil
	}), "no document has the data as text: %v", events)
	items[1].Event.Data = []byte("{}")
	r.assertStored(t, items)
}

// interruptedConn calls interrupt when the server starts to respond, and loses that response.
type interruptedConn struct {
	lostResponseConn
	interrupt func()
}

func (c interruptedConn) Read(b []byte) (int, error) {
	defer c.interrupt()
	return c.lostResponseConn.Read(b)
}

// testRestart kills the server when it has stored one of several concurrent batches and is working on the others.
func testRestart(t *testing.T, s *searchServer) {
	r, items := s.newReceiver(t, newName()), newSmallBatch(5000)
	batches := slices.Collect(slices.Chunk(items, 1000))
	assertResults(t, r.open(t, nil), batches[0], "S")
	kill := sync.OnceFunc(s.kill)
	interrupted := r.open(t, func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return interruptedConn{lostResponseConn{connection.(*net.TCPConn)}, kill}, nil
	})
	var group sync.WaitGroup
	for _, batch := range batches[1:] {
		group.Go(func() {
			if o := interrupted.Deliver(t.Context(), batch)[0]; o.Class != destination.Unavailable {
				t.Errorf("an interrupted batch has outcome %+v", o)
			}
		})
	}
	group.Wait()
	s.start()
	assert.True(t, len(r.readEvents()) >= 2000, "the server stored no unacknowledged batch")
	for _, batch := range batches[1:] {
		assertResults(t, r.open(t, nil), batch, "S")
	}
	r.assertStored(t, items)
}
