// Programs that reach struct members in many ways. A comment `// Function: A.b C.d` lists all members of the program's
// own structs that the function accesses. One in brackets need not be found, and no other may be.

#pragma once

namespace memd::fixtures {

inline constexpr const char* kCppRoutes = R"source(
#include <array>
#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>
#define ROUTE extern "C" __attribute__((noinline))

struct Leg { int venue; long size; };
struct Order { long id; long price; char note[24]; int quantity; Leg legs[3]; Order* next; };
struct Entity { long key; long version; long Version() const { return version; } };
struct Audit { long seen; long stamp; };
struct Account : Audit, Entity { long balance; };
struct Queue { std::atomic<long> head, tail; };
struct Book { long depth; Order* best; Leg top; std::vector<Order> orders; std::unique_ptr<Account> owner; };
struct Shape { virtual ~Shape(); virtual long Area() const; virtual Leg* Edge(); long sides; };
struct Histogram { long total; int buckets[16]; std::array<Leg, 4> worst; };
struct Index { std::vector<int> counts; long** rows; long* total; };
struct Packet { int length; short words[]; };
struct Flags { long id; unsigned kind : 8, level : 8; };
Shape::~Shape() = default;
Order* Find(long id);
void Use(void*);
Order* g_current;

// Direct: Order.price
ROUTE long Direct(Order* order) { return order->price; }
// Reference: Order.quantity
ROUTE void Reference(Order& order) { order.quantity += 3; }
// Nested: Book.top.size
ROUTE long Nested(Book* book) { return book->top.size; }
// Chain: Book.best Order.next Order.price
ROUTE long Chain(Book* book) { return book->best->next->price; }
// Base: Account.version
ROUTE long Base(Account* account) { return account->Version(); }
// Atomic: Queue.tail
ROUTE long Atomic(Queue* queue) { return queue->tail.fetch_add(1); }
// FirstAtomic: Queue.head
ROUTE long FirstAtomic(Queue* queue) { return queue->head.load(); }
// Indexed: Order.price
ROUTE long Indexed(Order* orders, int i) { return orders[i].price; }
// InnerArray: Histogram.buckets[]
ROUTE void InnerArray(Histogram* histogram, int i) { ++histogram->buckets[i]; }
// StdArray: Histogram.worst[].size
ROUTE long StdArray(Histogram* histogram, long i) { return histogram->worst[i].size; }
// TwoIndexes: Order.legs[].size
ROUTE long TwoIndexes(Order* orders, long i, long j) { return orders[i].legs[j].size; }
// Elements: Index.counts Index.counts[]
ROUTE int Elements(Index* index, long i) { return index->counts[i]; }
// Matrix: Index.rows Index.rows[] Index.rows[][]
ROUTE long Matrix(Index* index, long i, long j) { return index->rows[i][j]; }
// Scalar: Index.total
ROUTE long Scalar(Index* index) { return *index->total; }
// Flexible: Packet.words[]
ROUTE int Flexible(Packet* packet, int i) { return packet->words[i]; }
// BitField: Flags.level
ROUTE void BitField(Flags* flags) { flags->level = 3; }
// Counted: Order.price
ROUTE long Counted(Order* orders, long n) { long sum = 0; for (long i = 0; i < n; ++i) sum += orders[i].price; return sum; }
// List: Order.price Order.next
ROUTE long List(Order* order) { long sum = 0; for (; order; order = order->next) sum += order->price; return sum; }
// Vector: Order.quantity
ROUTE long Vector(const std::vector<Order>& orders, size_t i) { return orders[i].quantity; }
// VectorLoop: Book.orders Order.price
ROUTE long VectorLoop(Book& book) { long sum = 0; for (auto& order : book.orders) sum += order.price; return sum; }
// VectorBack: Order.price
ROUTE long VectorBack(std::vector<Order>& orders) { return orders.back().price; }
// Pointers: Order.price
ROUTE long Pointers(std::vector<Order*>& orders, size_t i) { return orders[i]->price; }
// Span: Leg.size
ROUTE long Span(std::span<const Leg> legs, size_t i) { return legs[i].size; }
// Unique: Book.owner Account.balance
ROUTE long Unique(Book& book) { return book.owner->balance; }
// Shared: Account.stamp
ROUTE long Shared(const std::shared_ptr<Account>& account) { return account->stamp; }
// Deque: Leg.size
ROUTE long Deque(std::deque<Leg>& legs) { return legs.front().size; }
// HashLoop: Order.price
ROUTE long HashLoop(std::unordered_map<long, Order>& map) { long sum = 0; for (auto& [id, order] : map) sum += order.price; return sum; }
// HashFind: Order.quantity
ROUTE long HashFind(std::unordered_map<long, Order>& map, long id) { auto it = map.find(id); return it == map.end() ? 0 : it->second.quantity; }
// TreeFind: Order.price
ROUTE long TreeFind(std::map<int, Order>& map, int id) { auto it = map.find(id); return it == map.end() ? 0 : it->second.price; }
// StdList: Leg.size
ROUTE long StdList(std::list<Leg>& legs) { return legs.back().size; }
// Returned: Order.price
ROUTE long Returned(long id) { return Find(id)->price; }
// Virtual: Shape.(vptr) Leg.size
ROUTE long Virtual(Shape* shape) { return shape->Edge()->size; }
// Callback: Leg.size
ROUTE long Callback(Leg* (*make)()) { return make()->size; }
// Global: g_current Order.price
ROUTE long Global() { return g_current->price; }
// Chosen: Order.price
ROUTE long Chosen(Order* a, Order* b, long x) { return (x > 7 ? a : b)->price; }
// AfterCall: Book.best Order.price
ROUTE long AfterCall(Book* book) { Use(nullptr); return book->best->price; }
// Stack: Leg.size
ROUTE long Stack() { Leg leg; Use(&leg); return leg.size; }
// Fresh: Book.best Order.price
ROUTE void Fresh(Book* book, long price) { Order* order = new Order; order->price = price; book->best = order; }
// Switch: Book.best Order.id Order.price Order.quantity Order.next Order.legs[].size Order.note[]
ROUTE void Switch(Book* book, int what) {
  Order* order = book->best;
  switch (what) {
    case 0: order->id = 1; break;
    case 1: order->price += 2; break;
    case 2: order->quantity *= 3; break;
    case 3: order->next = nullptr; break;
    case 4: order->legs[1].size ^= 5; break;
    case 5: order->note[2] = 6; break;
  }
}

// Here a careless reader would be wrong.

// Downcast: [Account.balance]
ROUTE long Downcast(Audit* audit) { return static_cast<Account*>(audit)->balance; }
// Payload: [Leg.size]
ROUTE long Payload(Audit* header) { return reinterpret_cast<Leg*>(header + 1)->size; }
// Container: [Book.depth]
ROUTE long Container(Leg* top) { return reinterpret_cast<Book*>(reinterpret_cast<char*>(top) - 16)->depth; }
// EitherType: [Audit.stamp] [Leg.size]
ROUTE long EitherType(Audit* audit, Leg* leg, long x) { return x > 7 ? audit->stamp : leg->size; }
// EitherMember: [Order.id] [Order.price]
ROUTE long EitherMember(Order* order, long x) { return *(x > 7 ? &order->id : &order->price); }
// ByteOffset:
ROUTE long ByteOffset(Order* order, long offset) { return *reinterpret_cast<long*>(reinterpret_cast<char*>(order) + offset); }
// Untyped:
ROUTE long Untyped(Order* order, void* (*next)(Order*)) { return static_cast<long*>(next(order))[1]; }
// InnerCast: Leg.size
ROUTE long InnerCast(Audit* audit) { Use(audit); { Leg* leg = reinterpret_cast<Leg*>(audit); Use(leg); long size = leg->size; Use(leg); return size; } }
namespace { struct Wide { long first; char rest[248]; }; struct Twin { char rest[248]; long last; }; }
// Filled: [Wide.first] [Wide.rest[]]
ROUTE void Filled() { std::vector<Wide> rows(1 << 20, Wide{}); Use(&rows); }
// FilledTwin: [Twin.rest[]] [Twin.last]
ROUTE void FilledTwin() { std::vector<Twin> rows(1 << 20, Twin{}); Use(&rows); }
// SlotReused: Audit.stamp Leg.size
ROUTE long SlotReused() { long sum; { Audit audit; Use(&audit); sum = audit.stamp; } { Leg leg; Use(&leg); sum += leg.size; } return sum; }
)source";

inline constexpr const char* kCRoutes = R"source(
#include <pthread.h>
#include <stdlib.h>
#define ROUTE __attribute__((noinline))
typedef struct { int tag; } Node;
typedef struct { Node node; long value; } Constant;
struct entry { void* key; union { void* pointer; long number; } v; struct entry* next; };
struct table { long used; struct entry** buckets[2]; pthread_mutex_t lock; unsigned kind : 4, age : 4; };
void Use(void*);

// Lookup: table.buckets[] table.buckets[][] entry.key entry.next entry.v
ROUTE long Lookup(struct table* table, int which, long hash, void* key) {
  for (struct entry* e = table->buckets[which][hash]; e; e = e->next) if (e->key == key) return e->v.number;
  return 0;
}
// Allocated: entry.next
ROUTE struct entry* Allocated(struct entry* next) { struct entry* e = malloc(sizeof *e); e->next = next; return e; }
// Tagged: Constant.value [Node.tag] [Constant.node.tag]
ROUTE long Tagged(Node* node) { if (node->tag != 3) return 0; Constant* constant = (Constant*)node; Use(0); return constant->value; }
// Lock: table.lock
ROUTE int Lock(struct table* table) { return table->lock.__data.__owner; }
// Beside:
struct tag { char bits; };
ROUTE long Beside(struct tag* tags, long i) { return ((long*)tags)[-i] + ((char*)tags)[-80 * i]; }
// Bits: table.kind|age
ROUTE int Bits(struct table* table) { return table->age; }
)source";

inline constexpr const char* kRustRoutes = R"rust(
use std::collections::HashMap;
use std::sync::{atomic::{AtomicU64, Ordering}, Arc};
#[repr(C)] pub struct Order { pub id: u64, pub price: u64, pub quantity: u32, pub next: Option<Box<Order>> }
#[repr(C)] pub struct Book { pub depth: u64, pub orders: Vec<Order>, pub hits: AtomicU64 }
#[repr(C)] pub struct Pair(pub u64, pub u32);

// direct: Order.price
#[no_mangle] pub fn direct(order: &Order) -> u64 { order.price }
// slice: Order.quantity
#[no_mangle] pub fn slice(orders: &[Order], i: usize) -> u32 { orders[i].quantity }
// vector: Book.orders Order.price
#[no_mangle] pub fn vector(book: &Book, i: usize) -> u64 { book.orders[i].price }
// iterated: Book.orders Order.price
#[no_mangle] pub fn iterated(book: &Book) -> u64 { book.orders.iter().fold(1, |x, order| x.wrapping_mul(order.price)) }
// boxed: Order.next Order.id
#[no_mangle] pub fn boxed(order: &Order) -> u64 { order.next.as_ref().map_or(0, |next| next.id) }
// shared: Book.hits
#[no_mangle] pub fn shared(book: &Arc<Book>) -> u64 { book.hits.load(Ordering::Relaxed) }
// hashed: Order.price
#[no_mangle] pub fn hashed(map: &HashMap<u64, Order>) -> u64 { map.values().fold(1, |x, order| x.wrapping_mul(order.price)) }
// tuple: Pair.1
#[no_mangle] pub fn tuple(pair: &Pair) -> u32 { pair.1 }
)rust";

inline constexpr const char* kGoRoutes = R"go(package main
type Order struct { id, price int64; next *Order }
type Book struct { depth int64; orders []Order }

// main.Chain: main.Order.next main.Order.price
//go:noinline
func Chain(order *Order) int64 { return order.next.price }
// main.Slice: main.Book.orders main.Order.price
//go:noinline
func Slice(book *Book, i int) int64 { return book.orders[i].price }
func main() { println(Chain(nil), Slice(nil, 0)) }
)go";

}  // namespace memd::fixtures
