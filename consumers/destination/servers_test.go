package destination_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json/v2"
	"encoding/pem"
	"encoding/xml"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// serverStartTimeout allows for a JVM on a loaded machine.
const serverStartTimeout = 5 * time.Minute

// getInstallation returns the directory that .ci/destinations puts in variable.
// Without it the test is skipped, or fails in CI.
func getInstallation(t testing.TB, variable string) string {
	t.Helper()
	directory := os.Getenv(variable)
	if testing.Short() || directory == "" && os.Getenv("CI") != "true" {
		t.Skipf("needs %s, and no -short; see .ci/destinations", variable)
	}
	assert.True(t, directory != "", "%s is not set; see .ci/destinations", variable)
	return directory
}

// startProcess starts cmd and waits until isReady. The process is killed when the
// test ends, or by the function returned.
func startProcess(t testing.TB, cmd *exec.Cmd, isReady func() bool) (kill func()) {
	t.Helper()
	output := assert.Must(os.CreateTemp(t.TempDir(), "output"))
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	assert.NoError(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), <-exited })
	t.Cleanup(func() {
		if kill(); t.Failed() {
			text := assert.Must(os.ReadFile(output.Name()))
			t.Logf("the end of the output of %s:\n%s", cmd.Path, text[max(len(text)-3000, 0):])
		}
	})
	assert.WaitUntilWithin(t, serverStartTimeout, cmd.Path+" to be ready", func() bool {
		assert.True(t, len(exited) == 0, "%s has exited", cmd.Path)
		time.Sleep(100 * time.Millisecond) // polling must not compete with the server for the CPU
		return isReady()
	})
	return kill
}

func isListening(address string) bool {
	connection, err := net.Dial("tcp", address)
	return err == nil && connection.Close() == nil
}

func getFreePort(t testing.TB) string {
	return strings.TrimPrefix(testutil.FreeAddr(t), "127.0.0.1:")
}

func writeFile(t testing.TB, directory, name, content string) string {
	path := filepath.Join(directory, name)
	assert.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func newName() string { return "test-" + strings.ToLower(rand.Text()[:10]) }

// sendRequest returns status 0 if there is no response.
func sendRequest(request *http.Request) (status int, body []byte) {
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer response.Body.Close()
	body, _ = io.ReadAll(response.Body)
	return response.StatusCode, body
}

// rsyslogServer writes each message to a file that is named after its HOSTNAME.
type rsyslogServer struct{ directory, port, tlsPort, ca string }

func startRsyslog(t testing.TB) *rsyslogServer {
	root := getInstallation(t, "HOOKLOG_TEST_RSYSLOG")
	certified := httptest.NewTLSServer(nil) // only for its certificate, which is valid for 127.0.0.1
	certified.Close()
	s := &rsyslogServer{directory: t.TempDir(), port: getFreePort(t), tlsPort: getFreePort(t)}
	s.ca = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw}))
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: assert.Must(x509.MarshalPKCS8PrivateKey(certified.TLS.Certificates[0].PrivateKey))})
	config := writeFile(t, s.directory, "rsyslog.conf", fmt.Sprintf(`
		global(defaultNetstreamDriverCAFile=%[1]q defaultNetstreamDriverCertFile=%[1]q defaultNetstreamDriverKeyFile=%[2]q)
		module(load="imtcp")
		input(type="imtcp" address="127.0.0.1" port=%[3]q)
		input(type="imtcp" address="127.0.0.1" port=%[4]q streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="anon")
		template(name="path" type="string" string="%[5]s/%%hostname%%.log")
		template(name="line" type="string" string="%%pri-text%% %%timereported:::date-rfc3339%% %%app-name%% %%msgid%% %%msg%%\n")
		action(type="omfile" dynaFile="path" template="line")`,
		writeFile(t, s.directory, "certificate.pem", s.ca), writeFile(t, s.directory, "key.pem", string(key)), s.port, s.tlsPort, s.directory))
	modules := assert.Must(filepath.Glob(root + "/usr/lib/*/rsyslog"))[0]
	cmd := exec.Command(root+"/usr/sbin/rsyslogd", "-n", "-iNONE", "-f", config, "-M", modules+"/")
	cmd.Env = []string{"LD_LIBRARY_PATH=" + filepath.Dir(modules)}
	startProcess(t, cmd, func() bool { return isListening("127.0.0.1:"+s.port) && isListening("127.0.0.1:"+s.tlsPort) })
	return s
}

func (s *rsyslogServer) readLines(hostname string) []string {
	content, _ := os.ReadFile(filepath.Join(s.directory, hostname+".log")) // missing before the first message
	lines := strings.Split(string(content), "\n")
	return lines[:len(lines)-1]
}

func (s *rsyslogServer) newReceiver(usesTLS bool) receiver {
	hostname := newName()
	r := receiver{kind: "syslog", url: "syslog://127.0.0.1:" + s.port, config: fmt.Sprintf(`{"hostname":%q}`, hostname), oversizedBytes: 9000}
	if usesTLS {
		r.url, r.auth.TLS = "syslog+tls://127.0.0.1:"+s.tlsPort, &domain.ClientTLS{CA: s.ca}
	}
	r.readEvents = func() (events []string) {
		for _, line := range s.readLines(hostname) {
			events = append(events, strings.SplitN(line, " ", 5)[4])
		}
		return events
	}
	return r
}

const awsKeys = `"access_key_id":"test","secret_access_key":"` + marker + `/+key"`

// awsServer is the URL of SeaweedFS or moto.
type awsServer string

func (s awsServer) call(service, method, path, body string, headers ...string) (status int, response []byte) {
	request := assert.Must(http.NewRequest(method, string(s)+path, strings.NewReader(body)))
	bodyHash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	for headers = append(headers, "X-Amz-Content-Sha256", bodyHash); len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	credentials := aws.Credentials{AccessKeyID: "test", SecretAccessKey: marker + "/+key"}
	if err := signer.SignHTTP(request.Context(), credentials, request, bodyHash, service, "us-east-1", time.Now()); err != nil {
		panic(err)
	}
	return sendRequest(request)
}

const testBucket = "events"

func startSeaweedFS(t testing.TB) awsServer {
	root, directory, port := getInstallation(t, "HOOKLOG_TEST_SEAWEEDFS"), t.TempDir(), getFreePort(t)
	identities := writeFile(t, directory, "s3.json",
		`{"identities":[{"name":"test","credentials":[{"accessKey":"test","secretKey":"`+marker+`/+key"}],"actions":["Admin"]}]}`)
	cmd := exec.Command(root+"/bin/weed", "server", "-dir="+directory, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=256", "-master.peers=none", "-volume.max=32", "-s3", "-s3.config="+identities, "-s3.port="+port, "-s3.port.iceberg=0")
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		cmd.Args = append(cmd.Args, "-"+flag+"="+getFreePort(t))
	}
	cmd.Dir, cmd.Env = directory, []string{"HOME=" + directory}
	s := awsServer("http://127.0.0.1:" + port)
	startProcess(t, cmd, func() bool {
		s.call("s3", "PUT", "/"+testBucket, "")
		status, _ := s.call("s3", "PUT", "/"+testBucket+"/ready", "x")
		// The first write creates seven volumes, with a pause of 15 s after the first, during which other writes can block.
		return status == 200 && len(assert.Must(filepath.Glob(filepath.Join(directory, testBucket+"_*.dat")))) >= 7
	})
	return s
}

func (s awsServer) listKeys(t testing.TB, prefix string) []string {
	var listing struct {
		Keys []string `xml:"Contents>Key"`
	}
	_, body := s.call("s3", "GET", "/"+testBucket+"?list-type=2&prefix="+httpbinding.EscapePath(prefix, true), "")
	assert.NoError(t, xml.Unmarshal(body, &listing))
	return listing.Keys
}

func (s awsServer) newBucketReceiver(t testing.TB, prefix string) receiver {
	return receiver{
		kind: "s3", url: string(s), config: fmt.Sprintf(`{"bucket":%q,"prefix":%q,"flush_seconds":1,%s}`, testBucket, prefix, awsKeys), deduplicates: true,
		readEvents: func() (events []string) {
			for _, key := range s.listKeys(t, prefix) {
				_, object := s.call("s3", "GET", "/"+testBucket+"/"+httpbinding.EscapePath(key, false), "")
				lines := bufio.NewScanner(assert.Must(gzip.NewReader(bytes.NewReader(object))))
				for lines.Buffer(nil, 2*domain.MaxEventBytes); lines.Scan(); {
					events = append(events, lines.Text())
				}
				assert.NoError(t, lines.Err())
			}
			return events
		},
	}
}

func startMoto(t testing.TB) awsServer {
	port := getFreePort(t)
	cmd := exec.Command(getInstallation(t, "HOOKLOG_TEST_MOTO")+"/bin/moto_server", "--host", "127.0.0.1", "--port", port)
	cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true"}
	startProcess(t, cmd, func() bool { return isListening("127.0.0.1:" + port) })
	return awsServer("http://127.0.0.1:" + port)
}

func callSQS[R any](t testing.TB, s awsServer, action, body string) R {
	status, response := s.call("sqs", "POST", "/", body, "Content-Type", "application/x-amz-json-1.0", "X-Amz-Target", "AmazonSQS."+action)
	assert.Equal(t, status, 200, action, string(response))
	return assert.DecodeJSON[R](t, response)
}

func (s awsServer) newQueueReceiver(t testing.TB, isFIFO bool) receiver {
	queue := fmt.Sprintf(`{"QueueName":"%s","Attributes":{"MaximumMessageSize":"16384"}}`, newName())
	if isFIFO {
		queue = fmt.Sprintf(`{"QueueName":"%s.fifo","Attributes":{"MaximumMessageSize":"16384","FifoQueue":"true"}}`, newName())
	}
	url := callSQS[map[string]string](t, s, "CreateQueue", queue)["QueueUrl"]
	var events []string
	return receiver{kind: "sqs", url: url, config: "{" + awsKeys + "}", deduplicates: isFIFO, oversizedBytes: 20_000, readEvents: func() []string {
		type message struct{ Body, ReceiptHandle string }
		for {
			messages := callSQS[struct{ Messages []message }](t, s, "ReceiveMessage", fmt.Sprintf(`{"QueueUrl":%q,"MaxNumberOfMessages":10}`, url)).Messages
			if len(messages) == 0 {
				return events
			}
			var entries []map[string]string
			for i, m := range messages {
				events, entries = append(events, m.Body), append(entries, map[string]string{"Id": fmt.Sprint(i), "ReceiptHandle": m.ReceiptHandle})
			}
			// moto deduplicates only against messages that it still holds, so tests read last.
			callSQS[struct{}](t, s, "DeleteMessageBatch", fmt.Sprintf(`{"QueueUrl":%q,"Entries":%s}`, url, assert.Must(json.Marshal(entries))))
		}
	}}
}

// newTopicReceiver creates a topic on brokers. settings are the config's members besides the topic.
func newTopicReceiver(t testing.TB, brokers []string, settings string, maxMessageBytes int) receiver {
	topic := logtest.Prefix(t, brokers) + ".export"
	client := assert.Must(kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.MetadataMinAge(50*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond)))
	t.Cleanup(client.Close)
	admin := kadm.NewClient(client)
	assert.Must(admin.CreateTopic(t.Context(), 3, 1, map[string]*string{"max.message.bytes": new(fmt.Sprint(maxMessageBytes))}, topic))
	countRecords := func() (count int) {
		assert.WaitUntil(t, "the topic's offsets", func() bool {
			offsets, err := admin.ListEndOffsets(t.Context(), topic)
			count = 0
			offsets.Each(func(o kadm.ListedOffset) { count += int(o.Offset) })
			return err == nil && offsets.Error() == nil && len(offsets[topic]) == 3
		})
		return count
	}
	countRecords()
	var events []string
	return receiver{kind: "kafka", config: fmt.Sprintf(`{"topic":%q,%s}`, topic, settings), oversizedBytes: 2 * maxMessageBytes, readEvents: func() []string {
		for count := countRecords(); len(events) < count; {
			for r := range client.PollFetches(t.Context()).RecordsAll() {
				assert.Equal(t, string(r.Key), assert.DecodeJSON[api.Event](t, r.Value).WorkspaceID.String(), "key")
				events = append(events, string(r.Value))
			}
		}
		return events
	}}
}

func formatPlaintextBrokers(brokers []string) string {
	return fmt.Sprintf(`"brokers":%s,"tls":false`, assert.Must(json.Marshal(brokers)))
}
