version: 1
name: cloud
base_url: ${CLOUD_URL:-http://127.0.0.1:8642}
auth:
  env: CLOUD_TOKEN

operations:
  - noun: servers
    verb: list
    description: List the servers.
    method: GET
    path: /servers
    parameters:
      region: {enum: [fra, nyc], description: Only those in this region.}
    fields: [id, name, region, status]

  - noun: servers
    verb: show
    description: Show one server, with its disk use.
    method: GET
    path: /servers/{id}

  - noun: servers
    verb: create
    description: Rent a new server.
    method: POST
    path: /servers
    risk: billing
    parameters:
      name: {required: true}
      region: {enum: [fra, nyc], required: true}

  - noun: servers
    verb: reboot
    description: Restart a server.
    method: POST
    path: /servers/{id}/reboot
    risk: write

  - noun: servers
    verb: delete
    description: Delete a server for good.
    method: DELETE
    path: /servers/{id}
    risk: destructive

  - noun: sites
    verb: list
    description: List the sites.
    method: GET
    path: /sites
    parameters:
      server: {description: Only those on the server with this id.}

  - noun: sites
    verb: create
    description: Put a new site on a server.
    method: POST
    path: /sites
    risk: write
    parameters:
      domain: {required: true}
      server: {required: true}
      https: boolean

  - noun: sites
    verb: logs
    description: Read a site's access log.
    method: GET
    path: /sites/{id}/logs
