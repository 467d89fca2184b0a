package destination_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestEveryFirehoseKindSendsOCSF(t *testing.T) {
	for _, name := range destination.Names() {
		kind, _ := destination.Get(name)
		parseWithFormat := func(format string) (destination.Target, error) {
			config := map[string]any{}
			maps.Copy(config, assert.DecodeJSON[map[string]any](t, cmp.Or(usual[name][1], "{}")))
			config["format"] = format
			return destination.Parse(name, usual[name][0], assert.Must(json.Marshal(config)))
		}
		_, err := parseWithFormat("xml")
		assert.ErrorContains(t, err, "config.format")
		target, err := parseWithFormat("OCSF")
		if assert.Equal(t, err == nil, kind.Firehose, name); kind.Firehose {
			rendered := string(target.Render(newItems(event("member.removed", `{"user_id":5}`))[0]))
			assert.Contains(t, strings.ReplaceAll(rendered, `\"`, `"`), `"type_uid":300604`, `"unmapped":{"data":{"user_id":5}}`)
		}
	}
}
