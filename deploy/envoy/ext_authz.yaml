# Envoy in front of an application, asking flyball about each request under the policy's rules.

static_resources:
  listeners:
    - address:
        socket_address: {address: 0.0.0.0, port_value: 8080}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: app
                use_remote_address: true  # appends the peer to X-Forwarded-For; without it, clients choose their address
                common_http_protocol_options: {headers_with_underscores_action: DROP_HEADER}  # CGI takes x_flyball_plan for ours
                early_header_mutation_extensions:
                  - name: envoy.http.early_header_mutation.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                      mutations: [{remove: x-flyball-client}, {remove: x-flyball-plan}, {remove: x-flyball-attrs}]
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - {match: {prefix: /}, route: {cluster: app}}
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      failure_mode_allow: true  # while flyball is down, requests pass unlimited
                      status_on_error: {code: ServiceUnavailable}  # if you turn that off
                      allowed_headers:
                        patterns: [{safe_regex: {regex: ".+"}}]  # a rule may be keyed on any
                      http_service:
                        server_uri: {uri: "http://flyball", cluster: flyball, timeout: 35s}  # must outlast a leaky bucket's queue; without one, use 1s
                        path_prefix: /v1/auth/envoy
                        authorization_request:
                          headers_to_add:
                            - {key: x-flyball-token, value: ""}  # the policy's api.token, if it has one
                        authorization_response:
                          allowed_upstream_headers:
                            patterns: [{exact: x-flyball-client}, {exact: x-flyball-plan}, {exact: x-flyball-attrs}]
                          allowed_client_headers_on_success:
                            patterns: [{prefix: ratelimit}, {prefix: x-ratelimit-}, {exact: x-flyball-unknown}]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: flyball
      connect_timeout: 1s
      load_assignment:
        cluster_name: flyball
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8082}}}  # the policy's api.listen
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9000}}}  # the application
