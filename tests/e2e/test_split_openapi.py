import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.turns import configure, direct, trust

FILES = {
    "spec/shop.yaml": """\
openapi: 3.1.0
security: [{bearer: []}]
components: {securitySchemes: {$ref: schemes.yaml}, schemas: {Tag: {type: integer}}}
paths:
  /carts: {get: {$ref: 'paths/carts.yaml#/list'}}
  /photos: {$ref: paths/photos.yaml}
  /gone: {get: {$ref: paths/gone.yaml}}
  /far: {get: {$ref: ../../far.yaml}}
""",
    "spec/schemes.yaml": """\
bearer: {type: http, scheme: bearer}
key: {type: apiKey, in: header, name: X-Key}
""",
    "spec/paths/carts.yaml": """\
list: {security: [{key: []}], parameters: [{$ref: '#/tag'}]}
tag: {name: tag, in: query, required: true, schema: {$ref: '../shop.yaml#/components/schemas/Tag'}}
""",
    "spec/paths/photos.yaml": """\
post:
  requestBody:
    content:
      multipart/form-data:
        schema: {properties: {title: {type: string}, photo: {type: string, format: binary}}}
put: {security: [], requestBody: {content: {image/*: {}}}}
""",
    "cat.png": b"\x89PNG\0\xff",
    "private.png": "mine",
}


@pytest.fixture
def api():
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))))
            self.send_response(204)
            self.end_headers()

        do_POST = do_PUT = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


async def test_a_split_document_gives_whole_operations_with_their_uploads_and_credentials(axl, api):
    url, seen = api
    axl.write(FILES)
    (axl.folder / "far.yaml").write_text("{}")
    configure(
        axl, f'deny_paths = ["private.png"]\n[catalogs.shop]\nfile = "spec/shop.yaml"\nbase_url = "{url}"\n'
    )
    axl.env |= {"SHOP_API_TOKEN": "general-token", "SHOP_KEY_API_TOKEN": "special-token"}
    await trust(axl)
    async with axl.connect() as client:
        gone, far = (await client.tools()).warnings
    assert "shop.yaml:7: $ref paths/gone.yaml cannot be read" in gone and "it is outside" in far
    assert "'tag' is a required" in (await direct(axl, "api__shop__carts_list")).text
    await direct(axl, "api__shop__carts_list", {"tag": 3})
    await direct(axl, "api__shop__photos_create", {"title": "Cat", "photo": "cat.png"})
    await direct(axl, "api__shop__photos_replace", {"file": "cat.png"})
    for path in ("private.png", str(axl.home.daemon_log), "nothing.png"):
        assert (await direct(axl, "api__shop__photos_replace", {"file": path})).error
    (path, keyed, _), (_, bearing, form), (_, public, raw) = seen
    assert (path, keyed["X-Key"], keyed["Authorization"]) == ("/carts?tag=3", "special-token", None)
    assert bearing["Authorization"] == "Bearer general-token"
    assert b'filename="cat.png"' in form and FILES["cat.png"] in form and b"\r\n\r\nCat\r\n" in form
    assert (public["Content-Type"], public["Authorization"], raw) == ("image/png", None, FILES["cat.png"])
    axl.write({"spec/paths/photos.yaml": "post: {x-axl-risk: read}"})
    async with axl.connect() as client:
        assert not (await client.trust_status()).trusted


GENERATED = {
    ".axl/catalogs/cms.yaml": """\
openapi: 3.0.3
servers: {$ref: 'parts/lists.yaml#/servers'}
components: {schemas: {$ref: parts/index.yaml}}
paths:
  /posts:
    get: {parameters: {$ref: 'parts/lists.yaml#/paging'}}
    post:
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/Post'}}
          multipart/form-data:
            schema: {$ref: '#/components/schemas/Post'}
            encoding: {cover: {contentType: image/x-cover}}
""",
    ".axl/catalogs/parts/index.yaml": "Post: {properties: {$ref: post.yaml}}",
    ".axl/catalogs/parts/post.yaml": "{cover: {type: string, format: binary}, about: {type: object}}",
    "cat.png": FILES["cat.png"],
}
LISTS = """\
servers: [{url: "URL"}]
paging:
  - {name: pageable, in: query, schema: {type: object}}
  - {name: filter, in: query, style: deepObject, schema: {type: object}}
"""


async def test_a_document_as_generators_write_it_sends_what_it_describes(axl, api):
    url, seen = api
    axl.write(GENERATED | {".axl/catalogs/parts/lists.yaml": LISTS.replace("URL", url)})
    await trust(axl)
    listed = await direct(axl, "api__cms__posts_list", {"pageable": {"page": 2}, "filter": {"by": "ann"}})
    await direct(axl, "api__cms__posts_create", {"cover": "cat.png", "about": {"draft": True}})
    (path, _, _), (_, _, form) = seen
    assert not listed.warnings and path == "/posts?page=2&filter%5Bby%5D=ann"
    assert b"image/x-cover\r\n\r\n" + FILES["cat.png"] in form
    assert b'application/json\r\n\r\n{"draft": true}' in form
