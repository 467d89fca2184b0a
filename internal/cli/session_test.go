package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheTokenFileIsOnlyForThisMachine(t *testing.T) {
	r := remote{Data: t.TempDir()}
	if err := os.WriteFile(filepath.Join(r.Data, "admin-token"), []byte("secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	for server, local := range map[string]bool{
		"http://127.0.0.1:1": true, "http://[::1]:1": true, "http://LOCALHOST": true,
		"https://hooks.example": false, "http://localhost.example": false, "http://127.0.0.1@hooks.example": false,
	} {
		if token, err := r.token(server); (token == "secret") != local || (err == nil) != local {
			t.Errorf("%s: got %q, %v", server, token, err)
		}
	}
}
