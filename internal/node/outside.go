package node

import (
	"context"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/commands"
)

// outside answers the endpoint editor's questions about the sending side.
type outside struct{ sender *httpclient.Client }

func (outside) Destination(kind string, secrets *domain.EndpointSecrets) (commands.Destination, error) {
	target, err := destination.Parse(kind, secrets.URL, secrets.Config)
	if err != nil {
		return commands.Destination{}, err
	}
	provider, _ := destination.Get(kind)
	d := target.Describe()
	return commands.Destination{
		URL: d.URL, MaskedURL: d.MaskedURL, MaskedConfig: d.MaskedConfig, HeaderNames: d.HeaderNames, Firehose: provider.Firehose,
		OtherURLs: d.OtherURLs, URLField: d.URLField, NotHTTP: provider.NotHTTP,
	}, nil
}

func (o outside) CheckURL(ctx context.Context, url string) error { return o.sender.Check(ctx, url) }

func (o outside) CheckTLS(url string, auth domain.Auth) error {
	_, err := o.sender.NewTarget(url, httpclient.NewTLS(auth))
	return err
}
