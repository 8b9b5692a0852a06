// Puts as much of ClickHouse's HTTP interface as the collector needs before chDB, which is ClickHouse's engine as a
// library. Usage: node chdb_server.js HOST:PORT DIRECTORY

const fs = require('fs');
const http = require('http');
const {Session} = require('chdb');

const [address, directory] = process.argv.slice(2);
const session = new Session(`${directory}/data`);

// The library takes a statement as text, so the binary rows of an insert go through a file.
function run(body) {
  const format = ' FORMAT RowBinary\n';
  const end = body.indexOf(format);
  if (end < 0) return session.query(body.toString(), 'TabSeparated');
  fs.writeFileSync(`${directory}/rows`, body.subarray(end + format.length));
  return session.query(`${body.subarray(0, end)} FROM INFILE '${directory}/rows' FORMAT RowBinary`);
}

const [host, port] = address.split(':');
http.createServer(async (request, response) => {
  try {
    response.end(run(Buffer.concat(await request.toArray())));
  } catch (error) {
    response.writeHead(500).end(error.message);
  }
}).listen(port, host);
