package destination_test

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
)

// startCollector builds and runs testdata/collector, and returns its URL and output.
func startCollector(t *testing.T) (string, *bufio.Reader) {
	if os.Getenv("CI") != "true" || testing.Short() {
		t.Skip("building the OpenTelemetry Collector's receiver takes a minute; set CI=true to do so")
	}
	binary := filepath.Join(t.TempDir(), "collector")
	output, err := exec.Command("go", "build", "-C", "testdata/collector", "-ldflags=-w", "-o", binary).CombinedOutput()
	require(t, err == nil, "build: %v\n%s", err, output)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require(t, err == nil && free.Close() == nil, "%v", err)

	cmd := exec.Command(binary, free.Addr().String())
	cmd.Stderr = t.Output()
	in, err := cmd.StdinPipe()
	require(t, err == nil, "%v", err)
	out, err := cmd.StdoutPipe()
	require(t, err == nil && cmd.Start() == nil, "%v", err)
	t.Cleanup(func() { _, _, _ = in.Close(), out.Close(), cmd.Wait() })
	lines := bufio.NewReader(out)
	first, err := lines.ReadString('\n')
	require(t, first == "ready\n", "the collector said %q, %v", first, err)
	return "http://" + free.Addr().String(), lines
}

func post(t *testing.T, target destination.HTTPTarget, events []domain.Event) []destination.Outcome {
	headers, body := target.BuildRequest(newItems(events...), now)
	request, err := http.NewRequest(http.MethodPost, target.Describe().URL, bytes.NewReader(body))
	require(t, err == nil, "%v", err)
	for _, h := range headers {
		request.Header.Set(h.Name, h.Value)
	}
	response, err := http.DefaultClient.Do(request)
	require(t, err == nil, "%v", err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	require(t, err == nil, "%v", err)
	return target.ClassifyResponse(domain.Response{Status: response.StatusCode, Body: body, Headers: domain.Headers{{Name: "Content-Type", Value: response.Header.Get("Content-Type")}}}, newItems(events...), now)
}

func TestTheRealOTLPReceiverKeepsEveryEvent(t *testing.T) {
	url, lines := startCollector(t)
	target, protobufTarget := parse(t, "otlp", url, ""), parse(t, "otlp", url, `{"encoding":"protobuf"}`)
	limits := target.BatchLimits()
	full := slices.Repeat([]domain.Event{event("a.b", `{"a":"`+strings.Repeat("x", limits.Bytes/limits.Events-8)+`"}`)}, limits.Events)
	for _, events := range [][]domain.Event{awkwardEvents(), full} {
		for _, target := range []destination.HTTPTarget{target, protobufTarget} {
			kept := make(chan []byte, 1)
			go func() { line, _ := lines.ReadBytes('\n'); kept <- line }()
			outcomes := post(t, target, events)
			require(t, results(outcomes) == strings.Repeat("S", len(events)), "got %+v", outcomes[0])
			checkStored(t, "otlp", <-kept, events)
		}
	}
	outcomes := post(t, parse(t, "otlp", url+"/wrong", ""), full[:1])
	require(t, results(outcomes) == "R" && strings.Contains(outcomes[0].Error, "check that the url"), "got %+v", outcomes)
}
