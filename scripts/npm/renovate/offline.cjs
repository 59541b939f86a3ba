// Loaded before Renovate in the tests. Whatever would reach a host ends the process instead.
const refuse = (what) => (...given) => {
  require("node:fs").writeSync(2, `Renovate tried to use the network: ${what} ${require("node:util").inspect(given[0])}\n`);
  process.reallyExit(97);
};
const dns = require("node:dns");
require("node:net").Socket.prototype.connect = refuse("connect");
require("node:dgram").createSocket = refuse("createSocket");
dns.lookup = dns.promises.lookup = refuse("lookup");
require("node:module").syncBuiltinESMExports();
